import numpy as np

import workbench as wb
from tests.diagnose.planting import weights
from tests.models import feeds, kernels, model, ops, sqnr

RECIPE = wb.Recipe().disable("protect_sensitive")
CHANNELS = np.geomspace(1, 30, 16)[:, None, None, None]


def network(last="y = Conv<pads = [1, 1, 1, 1]>(moved, w2)"):
    return model(
        f"""(float[1, 8, 12, 12] x) => (float[1, 16, 12, 12] y) {{
            first = Conv(x, w1)  h = HardSwish(first)  scaled = Mul(gain, h)
            moved = Add(scaled, offset)  {last} }}""",
        w1=weights(1, 16, 8, 1, 1) * CHANNELS,
        w2=weights(2, 16, 16, 3, 3) / CHANNELS.swapaxes(0, 1),
        gain=np.float32([0.6]),
        offset=np.float32([-0.5]),
    )


def test_a_gain_and_an_offset_become_one_integer_kernel_that_equalizing_passes():
    proto = network()
    bench, unseen = wb.Workbench(proto, feeds(proto)), feeds(proto, seed=2)
    on, off = bench.run(RECIPE), bench.run(RECIPE.disable("affine_conv"))
    assert sqnr(proto, on.steps["affine_conv"].after, unseen) > 100
    assert kernels(on)["moved"] == "QLinearConv"
    assert "scaled" not in kernels(on)
    assert sqnr(proto, on.model, unseen) > sqnr(proto, off.model, unseen) + 6


def test_they_stay_where_no_conv_follows_or_nothing_is_integer():
    last = network("y = Tanh(moved)")
    assert ops(wb.quantize(last, feeds(last), RECIPE).steps["affine_conv"].after).count("Conv") == 1
    assert len(wb.quantize(network()).formats) == 2
