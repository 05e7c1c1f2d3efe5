import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.models import feeds, loaded, model, ops, sqnr
from workbench import WorkbenchError
from workbench.io.load import MAX_DEPTH, MAX_NODES
from workbench.io.write import to_proto

DENSE = "(float[2,32] x) => (float[2,32] y) { y = MatMul (x, w) }"


@pytest.fixture
def dense():
    return model(DENSE, w=(32, 32))


def save_with_data(proto, path, location="weights.bin"):
    path.parent.mkdir(exist_ok=True)
    onnx.save(proto, path, save_as_external_data=True, location=location, convert_attribute=True)
    return path


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"PK\x03\x04 an archive",
        b"version https://git-lfs\n",
        model(DENSE, w=(32, 32)).SerializeToString()[:999],
    ],
    ids=["empty", "archive", "text", "truncated"],
)
def test_a_file_that_is_no_model_is_refused_by_name(tmp_path, content):
    (path := tmp_path / "net.onnx").write_bytes(content)
    with pytest.raises(WorkbenchError, match=r"net\.onnx is not an ONNX model"):
        loaded(path)


def test_a_missing_file_a_folder_and_another_object(tmp_path):
    for path in (tmp_path / "missing.onnx", tmp_path):
        with pytest.raises(WorkbenchError, match=tmp_path.name):
            loaded(path)
    with pytest.raises(WorkbenchError, match="not bytes"):
        loaded(b"model")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Add (x, ghost)", "not a valid ONNX model.*ghost"),
        ("h = Relu (x)", "not a valid ONNX model.*y"),
        ("h = Add (x, y) y = Relu (h)", "cycle"),
        ("y = Relu (x) y = Tanh (x)", "not a valid ONNX model"),
        ("y = Conv (x)", "not a valid ONNX model"),
    ],
)
@pytest.mark.parametrize("opset", [11, 21])
def test_a_malformed_graph_is_refused(body, message, opset):
    with pytest.raises(WorkbenchError, match=message):
        loaded(model(f"(float[2] x) => (float[2] y) {{ {body} }}", opset))


def test_a_weight_that_is_cut_short_is_refused(dense):
    dense.graph.initializer[0].raw_data = bytes(100)
    with pytest.raises(WorkbenchError, match="not a valid ONNX model"):
        loaded(dense)


def nested(depth):
    body = "y0 = Relu (x)"
    for level in range(depth):
        body = f"""y{level + 1} = If (flag) <then_branch = a () => (float[2] y{level}) {{ {body} }},
            else_branch = b () => (float[2] same) {{ same = Identity (x) }}>"""
    return model(f"(float[2] x, bool flag) => (float[2] y{depth}) {{ {body} }}")


def test_the_limit_on_depth():
    assert len(loaded(nested(MAX_DEPTH)).scopes) == 1 + 2 * MAX_DEPTH
    with pytest.raises(WorkbenchError, match=f"limit of {MAX_DEPTH} levels"):
        loaded(nested(MAX_DEPTH + 1))


def with_functions(bodies):
    header = '<domain: "own", opset_import: ["": 17, "own": 1]>'
    functions = [f"{header} F{i} (x) => (y) {{ {body} }}" for i, body in enumerate(bodies)]
    proto = model("(float[2] x) => (float[2] y) { y = own.F0 (x) }" + "\n".join(functions))
    proto.opset_import.add(domain="own", version=1)
    return proto


def test_the_limit_on_nodes_counts_what_functions_would_become():
    calls = [" ".join(f"y{k or ''} = own.F{i + 1} (x)" for k in range(10)) for i in range(12)]
    with pytest.raises(WorkbenchError, match=f"limit of {MAX_NODES:,}"):
        loaded(with_functions([*calls, "y = Relu (x)"]))


def test_a_function_that_calls_itself_is_refused():
    with pytest.raises(WorkbenchError, match="limit"):
        loaded(with_functions(["y = own.F0 (x)"]))


def test_external_data_under_a_path_with_spaces_and_accents(tmp_path, dense):
    path = save_with_data(
        model(DENSE, w=(32, 32)), tmp_path / "mes modèles" / "réseau 1.onnx", "poids é"
    )
    assert sqnr(dense, to_proto(loaded(str(path))), feeds(dense, 2)) > 100


@pytest.mark.parametrize("way", ["parent", "absolute", "link", "missing", "short"])
def test_external_data_must_be_whole_and_inside_the_folder(tmp_path, dense, way):
    path = save_with_data(dense, tmp_path / "model" / "net.onnx")
    inside = path.with_name("weights.bin")
    outside = inside.rename(tmp_path / "weights.bin")
    if way == "link":
        inside.symlink_to(outside)
    elif way == "short":
        inside.write_bytes(outside.read_bytes()[:100])
    elif way != "missing":
        entry = next(e for e in dense.graph.initializer[0].external_data if e.key == "location")
        entry.value = "../weights.bin" if way == "parent" else str(outside)
        path.write_bytes(dense.SerializeToString())
    with pytest.raises(WorkbenchError, match="inside the model's folder"):
        loaded(path)


def test_a_proto_without_its_external_data_asks_for_the_path(tmp_path, dense):
    save_with_data(dense, tmp_path / "net.onnx")
    with pytest.raises(WorkbenchError, match="Pass the model's path"):
        loaded(dense)


def test_external_data_in_another_attribute_is_not_left_for_the_runtime_to_read(tmp_path):
    text = "(int64[1] size) => (float[N] y) { y = ConstantOfShape (size) }"
    proto = model(text)
    fill = numpy_helper.from_array(np.float32([7]))
    proto.graph.node[0].attribute.append(helper.make_attribute("value", fill))
    onnx.save(
        proto,
        path := tmp_path / "net.onnx",
        save_as_external_data=True,
        size_threshold=0,
        convert_attribute=True,
    )
    (node,) = loaded(path).nodes
    assert numpy_helper.to_array(node.attribute("value")) == [7]


def test_constants_in_every_spelling_and_scope_leave_the_callers_proto_alone():
    branch = """() => (float[2,32] out) {
        two = Constant <value_float = 2.0> () h = Mul (x, two) out = MatMul (h, w) }"""
    proto = model(
        f"""(float[2,32] x, bool flag) => (float[2,32] y, string[1] label) {{
            label = Constant <value = string[1] {{"é"}}> ()
            y = If (flag) <then_branch = a {branch}, else_branch = b {branch}> }}"""
    )
    for size, attribute in enumerate(proto.graph.node[1].attribute, 1):
        attribute.g.initializer.append(numpy_helper.from_array(np.float32(size * np.eye(32)), "w"))
    before, graph = proto.SerializeToString(), loaded(proto)
    assert proto.SerializeToString() == before
    assert [graph.constants[n.inputs[1]].max() for n in graph.nodes if n.op != "If"] == [2, 1, 2, 2]
    assert "Constant" not in ops(to_proto(graph))


def test_unsorted_nodes_stale_shapes_and_negative_sizes_are_mended():
    proto = model("(float[2,3] x) => (float[2,3] y) <float[7] h> { y = Tanh (h) h = Relu (x) }")
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    graph = loaded(proto)
    assert [node.op for node in graph.nodes] == ["Relu", "Tanh"]
    assert (graph.shape("x"), graph.shape("h")[1:]) == ((None, 3), (3,))


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (7, 'Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 2.0]> (x)'),
        (9, "Upsample (x, larger)"),
        (9, "Slice <starts = [1], ends = [3], axes = [2]> (x)"),
        (9, "Clip <max = 0.5> (x)"),
        (10, "Resize (x, smaller)"),
        (10, 'Resize <mode = "linear"> (x, larger)'),
        (
            11,
            'Resize <coordinate_transformation_mode = "tf_half_pixel_for_nn", '
            'nearest_mode = "floor"> (x, none, smaller)',
        ),
        (11, "Softmax <axis = 1> (x)"),
        (13, "ReduceMean <axes = [1]> (x)"),
        (18, "GroupNormalization <num_groups = 4> (x, larger, larger)"),
    ],
)
def test_an_old_operator_keeps_its_meaning(opset, node):
    scales = {"larger": [1, 1, 1.5, 2], "smaller": [1, 1, 0.6, 0.6], "none": []}
    proto = model(f"(float[1,8,6,6] x) => (float[?,?,?,?] y) {{ y = {node} }}", opset, **scales)
    graph = loaded(proto)
    assert graph.opset >= 18
    assert sqnr(proto, to_proto(graph), feeds(proto, 2)) > 100


def test_an_old_softmax_on_the_last_axis_gains_no_reshapes():
    text = """(float[2,3,4] x) => (float[2,3,4] y) {
        shape = Shape (x)
        h = Reshape (x, shape)
        y = Softmax <axis = 2> (h) }"""
    assert ops(to_proto(loaded(model(text, 11)))) == ["Shape", "Reshape", "Softmax"]


def test_metadata_survives(dense):
    dense.metadata_props.add(key="classes", value="cat, dog")
    dense.doc_string = "A classifier."
    again = to_proto(loaded(dense))
    assert (again.metadata_props, again.doc_string) == (dense.metadata_props, dense.doc_string)


@pytest.mark.parametrize("length", range(4))
def test_what_raising_the_opset_adds_inside_a_subgraph_shadows_nothing_outside(length):
    """Each ReduceMax gains a constant, which the converter names by counting its graph's values."""
    padding = " ".join(f"n{n + 1} = Neg (n{n})" for n in range(length))
    proto = model(
        f"""(float[2,4] x) => (float[2,1] y) {{
            top = ReduceMax <axes = [1]> (x)
            y = If (yes) <
                then_branch = a () => (float[2,1] first) {{
                    n0 = Add (x, top)  {padding}  first = ReduceMax <axes = [1]> (n{length}) }},
                else_branch = b () => (float[2,1] second) {{ second = Neg (top) }}> }}""",
        yes=True,
    )
    assert sqnr(proto, to_proto(loaded(proto)), feeds(proto, 2)) > 100
