import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from xml.etree import ElementTree

import matplotlib
import numpy as np
import onnx
import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter
from matplotlib.text import Text

import workbench as wb
from tests.models import feeds, model
from workbench import plots
from workbench.plots.canvas import abridged

#: As mathtext this does not parse, and as markup it is an element.
NAME = r"$\oops$ <b>"


@pytest.fixture(scope="module")
def bench():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        net (float[n, 8] x) => (float[n, 8] y) { [first] h = MatMul(x, w)  y = MatMul(h, v) }
    """)
    random = np.random.default_rng(0)
    w, v = random.normal(size=(2, 8, 8)).astype(np.float32)
    w[:, 5] *= 30
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (w, v), "wv"))
    first, second = model.graph.node
    first.output[0] = second.input[0] = NAME
    second.name = f"{NAME} node"
    return wb.Workbench(model, [random.normal(size=(500, 8)) for _ in range(4)])


@pytest.fixture(scope="module")
def result(bench):
    return bench.run(bare().enable("compute_qdq").enable("channel_scales"))


def bare():
    recipe = wb.Recipe()
    for each in recipe.passes:
        recipe = recipe.disable(each.name)
    return recipe


def words(figure):
    figure.draw_without_rendering()
    return "\n".join(text.get_text() for text in figure.findobj(Text) if text.get_visible())


def drawn(axes, label):
    (artist,) = (each for each in axes.get_children() if each.get_label() == label)
    return artist


def test_every_figure_keeps_names_as_text_on_any_thread(result):
    def texts(draw):
        svg = io.BytesIO()
        draw().savefig(svg, format="svg")
        return "".join(ElementTree.fromstring(svg.getvalue()).itertext())

    figures = [
        lambda: plots.scales(result),
        lambda: plots.layers(result),
        lambda: plots.kernels(result),
        lambda: plots.error_budget(result),
        lambda: plots.channels(result, NAME),
        lambda: plots.histogram(result, NAME),
        lambda: plots.tradeoff({NAME: result}),
    ]
    with matplotlib.rc_context({"svg.fonttype": "none"}), ThreadPoolExecutor(2) as pool:
        assert all(NAME in text for text in pool.map(texts, figures))


def test_jupyter_shows_a_figure_without_pyplot(result):
    shown, _ = DisplayFormatter().format(plots.scales(result))
    assert "image/png" in shown
    check = "import sys, workbench.plots; sys.exit('matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_scales_draws_every_channel(result):
    steps = result.scales.query("kind == 'weight'")["step"]
    dots = drawn(plots.scales(result.scales).axes[0], "channel")
    assert len(steps) == 16
    np.testing.assert_allclose(dots.get_ydata(), steps)


def test_error_budget_draws_each_kind_and_ends_a_bar_with_its_clipping():
    budget = pd.DataFrame(
        [
            ("a", "t", "activation", 0.6, 0.25),
            ("b", "w", "weight", 0.4, 0),
            ("c", "u", "weight", 0, 0),
        ],
        columns=["node", "tensor", "kind", "share", "clipping"],
    ).assign(share_low=lambda t: t.share / 2, share_high=lambda t: t.share * 1.5)
    figure = plots.error_budget(budget)
    bars = {each.get_label(): each for each in figure.axes[0].containers}
    ends = {
        label: [end for bar in bars[label] for end in bar.get_bbox().intervalx]
        for label in ("activation", "weight", "clipping")
    }
    assert ends["activation"] + ends["weight"] == pytest.approx([0, 0.45, 0, 0.4])
    assert ends["clipping"] == pytest.approx([0.45, 0.6, 0.4, 0.4])
    (whiskers,) = bars["95% interval"].lines[2]
    np.testing.assert_allclose(np.array(whiskers.get_segments())[..., 0], [[0.3, 0.9], [0.2, 0.6]])
    assert "2 of 3 quantizers hold 100%" in words(figure)
    assert "No quantizer" in words(plots.error_budget(budget[2:]))


def test_channels_names_the_outlier(result):
    assert "outliers: 5\n" in words(plots.channels(result, NAME)) + "\n"
    assert "outliers" not in words(plots.channels(result, "x"))


def test_histogram_marks_only_what_is_clipped(bench, result):
    whole = bench.run(result.recipe.enable("activation_ranges", method="minmax"))
    assert "clipped" not in words(plots.histogram(whole, "x"))
    cut = bench.run(result.recipe.enable("activation_ranges", method="percentile", percentile=99.0))
    tail = drawn(plots.histogram(cut, "x").axes[0], "clipped")
    grid = cut.scales.query("tensor == 'x'").iloc[0]
    assert tail.get_data().edges.max() == pytest.approx(grid["low"], abs=float(grid["step"]))


def test_a_long_network_stays_readable_and_names_its_worst_layer():
    frame = pd.DataFrame({"tensor": [f"layer{n}" for n in range(300)], "clipped": 0.0})
    frame["local_sqnr"] = frame["cumulative_sqnr"] = np.linspace(50, 30, 300)
    frame.loc[[0, 137], "local_sqnr"] = np.inf, 3
    figure = plots.layers(frame)
    assert "layer137" in words(figure)
    boxes = [label.get_window_extent() for label in figure.axes[1].get_xticklabels()]
    assert len(boxes) > 30
    assert not any(left.overlaps(right) for left, right in pairwise(boxes))


def test_long_paths_keep_what_tells_them_apart():
    names = [f"/module/encoder/stage.{n}/layer/block.1/activation/Relu_output_0" for n in (0, 1)]
    labels = abridged([*names, "a/short/name", "two\nlines"])
    assert all(f"stage.{n}/" in labels[n] and labels[n].endswith("/Relu") for n in (0, 1))
    assert labels[2:] == ["a/short/name", "two lines"]


def test_kernels_sums_integer_and_float_apart():
    rows = [("a", "Add", True, 1.0), ("b", "Add", False, 5.0), ("c", "Add", True, 2.0)]
    axes = plots.kernels(pd.DataFrame(rows, columns=["node", "kernel", "integer", "ms"])).axes[0]
    assert [[bar.get_width() for bar in bars] for bars in axes.containers] == [[3], [5]]


def test_ablation_tells_measurable_changes_from_the_rest():
    frame = pd.DataFrame({"name": ["a", "b", "c"], "enabled": [True, False, True]})
    for name in ("metric", "sqnr", "latency"):
        delta = np.array([-3, 0.5, np.nan])
        frame = frame.assign(
            **{f"{name}_delta": delta, f"{name}_low": delta - 1, f"{name}_high": delta + 1}
        )
    figure = plots.ablation(frame)
    assert drawn(figure.axes[0], "measurable").get_xydata().tolist() == [[-3, 0]]
    assert drawn(figure.axes[0], "not measurable").get_xydata().tolist() == [[0.5, 1]]
    assert {"a off", "b on", "not measured"} <= set(words(figure).splitlines())


def test_tradeoff_joins_the_front_of_a_table_of_trials(bench, result):
    assert result.accuracy
    assert result.latency
    trials = bench.trials().iloc[[0, 0, 0]]
    trials = trials.assign(speedup=[3, 2, 1], metric=[0.7, 0.6, 0.9], pareto=[True, False, True])
    front = drawn(plots.tradeoff(trials).axes[0], "Pareto front")
    assert front.get_xydata().tolist() == [[1, 0.9], [3, 0.7]]


def test_a_figure_says_when_there_is_nothing_to_draw(bench):
    untouched = bench.run(bare())
    assert "Nothing is quantized" in words(plots.scales(untouched))
    assert "No tensor is quantized" in words(plots.layers(untouched))
    assert "not quantized" in words(plots.channels(untouched, "x"))
    assert "not quantized" in words(plots.histogram(untouched, "x"))
    assert "no time" in words(plots.kernels(pd.DataFrame()))
    assert "No pass" in words(plots.ablation(pd.DataFrame()))
    assert "No setting" in words(plots.tradeoff([]))


def test_an_unknown_tensor_is_refused(result):
    with pytest.raises(wb.WorkbenchError, match="Unknown tensor 'xx'"):
        plots.channels(result, "xx")


def test_a_tensor_that_is_all_but_exact_does_not_flatten_the_error_curve():
    sqnr = [147.0, 35.0, 30.0, 25.0]
    frame = pd.DataFrame({"tensor": list("abcd"), "local_sqnr": sqnr, "cumulative_sqnr": sqnr})
    figure = plots.layers(frame.assign(clipped=0.0))
    assert figure.axes[0].get_ylim()[1] < 70
    assert "60 dB or more" in words(figure)


def test_values_at_which_a_gate_is_shut_anyway_are_not_called_clipped():
    proto = model(
        """(float[1, 4, 8, 8] x) => (float[1, 4, 8, 8] y) {
            h = Conv(x, a)  gate = HardSigmoid(h)  y = Conv(gate, b) }""",
        a=5 * np.eye(4)[:, :, None, None],
        b=(4, 4, 1, 1),
    )
    shown = words(plots.histogram(wb.quantize(proto, feeds(proto)), "h"))
    assert "all the same to its reader" in shown
    assert "clipped" not in shown
