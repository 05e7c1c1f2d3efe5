import numpy as np
import pytest

import workbench as wb
from tests.models import model, ops, run

FLOAT = wb.Recipe().enable("formats", default="float")


def decoder(body, past="float[batch,n,8]", present="float[batch,n,8]", name="input_ids"):
    """Its declared names are all alike, and so are wrong."""
    proto = model(
        f"""(int64[batch,n] {name}, {past} past) => (float[a,b,c] y, {present} present) {{
            x = Gather (table, {name})  present = Concat <axis=1> (past, x)  {body} }}""",
        table=(40, 8),
        **{k: np.array(v) for k, v in {"i0": 0, "i1": 1, "i2": 2, "axes": [0], "any": -1}.items()},
    )
    new = {"past": "past_key_values.0", "present": "present.0"}
    for value in (*proto.graph.input, *proto.graph.output):
        value.name = new.get(value.name, value.name)
    for names in (names for node in proto.graph.node for names in (node.input, node.output)):
        names[:] = [new.get(each, each) for each in names]
    return proto


def shape_of(name, *sizes):
    """Return nodes that put sizes, each of a tensor and an axis, in a vector."""
    parts = (
        f"{name}s{n} = Shape ({t})  {name}g{n} = Gather ({name}s{n}, i{axis})  "
        f"{name}u{n} = Unsqueeze ({name}g{n}, axes)"
        for n, (t, axis) in enumerate(sizes)
    )
    return f"{' '.join(parts)}  {name} = Concat <axis=0> ({name}u0, {name}u1, {name}u2)  "


def same_on_every_shape(proto, result, name="input_ids"):
    data = [
        {name: np.ones((b, n), np.int64), "past_key_values.0": np.ones((b, past, 8), np.float32)}
        for b, n, past in ((1, 1, 0), (2, 3, 3), (3, 1, 5))
    ]
    return np.array_equal(run(proto, data), run(result.model, data))


REPEATED = (
    shape_of("first", ("x", 0), ("x", 1), ("x", 2))
    + "r = Reshape (x, first)  t = Tanh (r)  "
    + shape_of("again", ("t", 0), ("t", 1), ("t", 2))
    + "open = Equal (again, any)  sure = Where (open, i1, again)  y = Expand (t, sure)"
)


def test_fixed_sizes_become_constants_and_equal_ones_are_shared():
    result = wb.quantize(proto := decoder(REPEATED), None, FLOAT)
    counts = [ops(result.model).count(op) for op in ("Shape", "Unsqueeze", "Equal", "Where")]
    assert counts == [1, 0, 0, 0]
    assert same_on_every_shape(proto, result)


@pytest.mark.parametrize("present", ["float[batch,n,8]", "float[1,1,8]"])
def test_no_declared_name_or_output_size_is_trusted(present):
    body = shape_of("a", ("x", 0), ("x", 1), ("past", 1))
    body += shape_of("b", ("present", 0), ("past", 1), ("present", 1))
    body += "sum = Add (a, b)  y = ConstantOfShape (sum)"
    proto = decoder(body, present=present)
    assert same_on_every_shape(proto, wb.quantize(proto, None, FLOAT))


def test_a_size_is_not_taken_to_differ_from_a_number():
    body = shape_of("a", ("x", 0), ("x", 1), ("x", 2))
    body += "one = Equal (a, i1)  b = Where (one, i2, a)  y = ConstantOfShape (b)"
    proto = decoder(body)
    assert same_on_every_shape(proto, wb.quantize(proto, None, FLOAT))


def test_other_models_are_left_alone():
    result = wb.quantize(decoder(REPEATED, name="rows"), None, FLOAT)
    assert ops(result.model).count("Shape") == 6
