from collections import defaultdict

import onnx
import pytest

import workbench as wb
from tests.decoders import decoder
from tests.models import all_nodes, model, ops
from tests.widgets.networks import reshaping, residual
from workbench.widgets import View
from workbench.widgets.topics.diff import drawing, overall_diff, step_diff


def folds(graph):
    """Return each fold's title, its parent, and the nodes and ports that are drawn in it."""
    members = defaultdict(list)
    for node in graph["nodes"]:
        if not node.get("shape"):
            members[node["scope"]].append(node.get("port") or node["name"])
    return [(s["title"], s["parent"], members[s["path"]]) for s in graph["scopes"] if "title" in s]


def folds_of(proto):
    return folds(drawing(overall_diff(wb.Workbench(proto).run())))


def towers(*prefixes, blocks=12):
    """Stacks of blocks that end in a normalization, between two layers that are in no block."""
    block = """$a# = MatMul($x#, w)  $b# = Tanh($a#)  $c# = MatMul($b#, w)  $d# = Add($c#, $x#)
        $e# = LayerNormalization($d#, gain)  $f# = Sin($e#)  $g# = MatMul($f#, w)
        $h# = Add($g#, $e#)  $x@ = LayerNormalization($h#, gain)"""
    stack = " ".join(block.replace("#", str(n)).replace("@", str(n + 1)) for n in range(blocks))
    tower = f"$x0 = MatMul(x, w) {stack} $last = Cos($x{blocks}) $y = MatMul($last, w)"
    body = " ".join(tower.replace("$", prefix) for prefix in prefixes)
    total = f"y = Sum({', '.join(f'{prefix}y' for prefix in prefixes)})"
    return model(f"(float[2, 8] x) => (float[2, 8] y) {{ {body} {total} }}", w=(8, 8), gain=(8,))


def test_a_block_holds_its_nodes_and_its_cache_and_the_mask_is_apart():
    *blocks, (title, _, shared) = folds_of(decoder(6))
    assert [title for title, *_ in blocks] == [f"Block {n}" for n in range(6)]
    for n, (*_, members) in enumerate(blocks):
        assert {f"x{n}", f"up{n}", f"h{n + 1}", f"past_key_values.{n}.k"} <= set(members)
        assert f"present.{n}.v" in members
        assert len(members) == len(blocks[0][2])
    assert (title, "visible" in shared, "attention_mask" in shared) == ("Shared", True, False)


def test_blocks_are_called_what_their_names_share():
    proto = decoder(6)
    for node in all_nodes(proto.graph):
        if node.op_type == "MatMul":
            node.name = f"/model/layers.{node.name[-1]}/{node.name}"
    assert [title for title, *_ in folds_of(proto)][:6] == [f"layers.{n}" for n in range(6)]


def test_each_branch_of_a_merged_decoder_has_its_blocks_and_the_outputs_are_one_box():
    titles = defaultdict(list)
    for title, parent, _ in folds_of(decoder(6, merged=True)):
        titles[parent.rpartition("/")[2]].append(title)
    assert titles["then_branch"][:6] == titles["else_branch"][:6]
    assert titles["then_branch"][5] == "Block 5"
    assert titles[""] == ["13 outputs"]


def test_a_normalization_ends_the_block_before_it_and_stacks_side_by_side_are_both_found():
    found = sorted((members[0], members[-1]) for *_, members in folds_of(towers("l", "r")))
    assert found == sorted((f"{p}a{n}", f"{p}x{n + 1}") for p in "lr" for n in range(12))


def test_a_fold_keeps_its_path_from_step_to_step():
    steps = wb.Workbench(decoder(6)).run().steps
    first, last = (drawing(step_diff(steps[name])) for name in ("remove_identity", "formats"))
    assert first["scopes"] == last["scopes"] != []


@pytest.mark.parametrize("proto", [residual(), decoder(2), reshaping(60)])
def test_a_graph_of_few_blocks_or_of_tiny_ones_is_not_folded(proto):
    assert folds_of(proto) == []


@pytest.mark.parametrize("merged", [False, True])
def test_netron_gets_one_block_at_a_time(open_page, merged):
    bench = wb.Workbench(decoder(6, merged=merged))
    page = open_page(View(bench))

    def sent(side="after", **args):
        (answer,) = page.stages("model", side=side, **args)
        return answer["data"], onnx.load_from_string(answer["buffers"][0])

    def products(proto):
        return sum("MatMul" in node.op_type for node in all_nodes(proto.graph))

    near = next(node.name for node in bench.run().plan.graph.nodes if node.name.endswith("up3"))
    data, block = sent(near=near)
    assert data["parts"][data["part"]].endswith("Block 3")
    assert any(node.name.endswith("up3") for node in block.graph.node)
    assert "If" not in ops(block)
    assert any(tensor.name.startswith("up3w") for tensor in block.graph.initializer)
    assert products(block) == products(sent("runtime", near=near)[1]) == 7
    outside, whole = (sent(part=len(data["parts"]) - n)[1] for n in (2, 1))
    assert (products(outside), products(whole)) == (1 + merged, 43 * (1 + merged))
