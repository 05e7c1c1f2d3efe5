import math
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pytest

import workbench as wb
from tests.models import feeds, model
from workbench.passes import BUILT_IN
from workbench.recipe.file import PASSES_OF_THIS_VERSION

LATER = [kind.name for kind in BUILT_IN if kind.name not in PASSES_OF_THIS_VERSION]
EDITED = (
    wb.Recipe("openvino")
    .disable("residual_qdq")
    .enable("keep_float", nodes=["head/Conv"], patterns=["*/attention/*"])
    .enable("activation_ranges", method="percentile", percentile=99.99, wide=["logits"])
    .enable("activation_ranges", methods={"stem/Relu:0": "mse"})
    .enable("concat_scales", max_ratio=4)
    .disable("concat_scales")
    .enable("adaptive_rounding")
)


@dataclass(frozen=True)
class NarrowWeights(wb.Pass):
    """Round weights to fewer bits."""

    bits: int = wb.option(7, "How many.", low=2, high=8)
    mood: Literal["calm", "bold"] = wb.option("calm", "Only here to be saved.")

    def apply(self, plan, statistics):
        for layer in plan.layers():
            plan.update(layer.weight_edge, bits=self.bits)
            plan.note(layer.node, "narrowed", f"to {self.bits} bits")


RECIPES = [
    wb.Recipe().enable(
        "formats",
        default="w4",
        block=64,
        nodes={"a/b.c": "w8"},
        patterns={"z*": "float", "*": "w8"},
    ),
    wb.Recipe(),
    wb.Recipe("tensorrt").enable("saturation_guard"),
    EDITED,
    wb.Recipe().enable("keep_float", nodes=["a'b\"c\\d\n", "层/é", "'); print('"]),
    wb.Recipe().enable("concat_scales", max_ratio=math.inf),
    wb.Recipe().add(NarrowWeights(bits=4, mood="bold")),
    wb.Recipe().add(NarrowWeights()).disable("narrow_weights"),
]


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "recipe.toml").write_bytes(text.encode(encoding))
        return wb.Recipe.load(tmp_path / "recipe.toml")

    return load


def test_a_change_gives_a_new_recipe():
    recipe = wb.Recipe()
    changed = recipe.disable("pool_qdq").enable("activation_ranges", method="mse")
    assert recipe == wb.Recipe() != changed
    assert (changed.is_enabled("pool_qdq"), changed["activation_ranges"].method) == (False, "mse")


def test_the_order_of_changes_does_not_matter():
    one = wb.Recipe().enable("every_op_qdq").enable("adaptive_rounding")
    other = wb.Recipe().enable("adaptive_rounding").enable("every_op_qdq")
    assert len({one, other}) == 1


def test_a_pass_keeps_its_options_while_it_is_off():
    recipe = wb.Recipe().enable("concat_scales", max_ratio=3)
    assert recipe.disable("concat_scales").enable("concat_scales") == recipe


def test_another_target_brings_its_defaults_and_keeps_the_changes():
    moved = wb.Recipe().disable("pool_qdq").enable("adaptive_rounding").with_target("tensorrt")
    assert moved == wb.Recipe("tensorrt").disable("pool_qdq").enable("adaptive_rounding")


def test_options_may_be_numpy_values_or_a_single_name():
    recipe = wb.Recipe().enable("activation_ranges", percentile=np.float32(99), bits=np.int64(16))
    assert recipe.enable("keep_float", nodes="head").to_python() == (
        "wb.Recipe().enable('keep_float', nodes=['head'])"
        ".enable('activation_ranges', method='percentile', percentile=99.0, bits=16)"
    )


def test_a_percentile_alone_brings_its_method():
    alone = wb.Recipe().enable("activation_ranges", percentile=99)
    assert alone == wb.Recipe().enable("activation_ranges", method="percentile", percentile=99)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("residual", {}, "Did you mean 'residual_qdq'"),
        ("activation_ranges", {"metod": "mse"}, "Did you mean 'method'"),
        ("activation_ranges", {"method": "percentil"}, "Did you mean 'percentile'"),
        ("activation_ranges", {"methods": {"x": "entropi"}}, "Did you mean 'entropy'"),
        ("activation_ranges", {"methods": ["x"]}, "a table of names"),
        ("activation_ranges", {"percentile": 0.999}, "at least 50"),
        ("activation_ranges", {"percentile": 101}, "at most 100"),
        ("activation_ranges", {"percentile": math.nan}, "at least 50"),
        ("activation_ranges", {"percentile": "99"}, "a number"),
        ("activation_ranges", {"bits": 4}, "8, 16"),
        ("compute_qdq", {"weightless": 1}, "true or false"),
        ("concat_scales", {"max_ratio": True}, "a number"),
        ("keep_float", {"nodes": [1]}, "a list of names"),
        ("pool_qdq", {"size": 1}, "There are none"),
    ],
)
def test_a_bad_change_says_what_was_expected(name, options, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.Recipe().enable(name, **options)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_file_gives_the_recipe_back(recipe, tmp_path):
    recipe.save(tmp_path / "recipe.toml")
    assert wb.Recipe.load(tmp_path / "recipe.toml", passes=[NarrowWeights]) == recipe


@pytest.mark.parametrize("recipe", RECIPES)
def test_its_python_gives_the_recipe_back(recipe):
    assert eval(recipe.to_python(), {"wb": wb, "NarrowWeights": NarrowWeights}) == recipe


def test_a_file_states_defaults_too(tmp_path):
    wb.Recipe().save(tmp_path / "recipe.toml")
    saved = tomllib.loads((tmp_path / "recipe.toml").read_text())
    assert list(saved["passes"]) == [each.name for each in wb.Recipe().passes]
    assert saved["passes"]["concat_scales"] == {"enabled": True, "max_ratio": 2.0}


def test_a_file_of_version_1_still_opens():
    assert wb.Recipe.load(Path(__file__).parent / "fixtures/recipe_v1.toml") == EDITED.disable(
        *LATER
    )


@pytest.mark.parametrize(
    "text",
    [
        'version = 1\n[passes.activation_ranges]\nmethod = "mse"\npercentile = 99',
        "\ufeffversion = 1\r\n\r\n[passes.activation_ranges] # ours\r\n\tmethod='mse'\r\n"
        "percentile=99.0\r\n",
        'version = 1\npasses.activation_ranges = { method = "mse", percentile = 9.9e1 }\n',
    ],
)
def test_a_file_written_by_hand_needs_only_what_it_changes(load, text):
    expected = wb.Recipe().enable("activation_ranges", method="mse", percentile=99)
    assert load(text) == expected.disable(*LATER)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "start with `version = 1`"),
        ('version = "1"', "start with `version = 1`"),
        ("version = 2", "version 2. Upgrade"),
        ("version = 2\n[novelty]", "version 2. Upgrade"),
        ('version = 1\ntarget = "onnxruntim"', "Did you mean 'onnxruntime'"),
        ("version = 1\n[pases.pool_qdq]", "Did you mean 'passes'"),
        ('version = 1\npasses = ["pool_qdq"]', "a table for each pass"),
        ("version = 1\n[passes]\npool_qdq = false", "with `enabled = true` or `false`"),
        ('version = 1\n[passes.pool_qdq]\nenabled = "false"', "with `enabled = true` or `false`"),
        ("version = 1\n[passes.pool_qdq]\nenable = false", "Did you mean 'enabled'"),
        ("version = 1\n[passes.pool-qdq]", "Did you mean 'pool_qdq'"),
        ("version = 1\n[passes.smooth]\nmin_gain = 1,5", "not a TOML file.*line 3"),
        ("version = 1\n[passes.smooth]\nenabled = False", "not a TOML file.*line 3"),
        ("version = 1\n[passes.smooth]\n[passes.smooth]", "not a TOML file.*line 3"),
        ("version = 1\n[passes.narrow_weights]", "give its class in passes="),
    ],
)
def test_a_slip_in_a_file_is_named(load, text, message):
    with pytest.raises(wb.WorkbenchError, match=rf"recipe\.toml.*{message}"):
        load(text)


def test_a_file_that_cannot_be_read(load, tmp_path):
    with pytest.raises(wb.WorkbenchError, match="UTF-8"):
        load("version = 1", "utf-16")
    with pytest.raises(wb.WorkbenchError, match="Cannot read the recipe"):
        wb.Recipe.load(tmp_path / "missing.toml")


def test_your_own_pass_runs_at_the_end_of_its_stage():
    proto = model("(float[1,8] x) => (float[1,4] y) { y = MatMul (x, w) }", w=(8, 4))
    result = wb.quantize(proto, feeds(proto, 4), wb.Recipe().add(NarrowWeights(bits=3)))
    steps = list(result.steps)
    assert steps[steps.index("narrow_weights") + 1] == "saturation_guard"
    assert result.steps["narrow_weights"].changes.values.tolist() == [
        ["y", "narrowed", "to 3 bits"]
    ]
    assert result.channels("w").levels.max() <= 7


def test_a_pass_that_is_defined_again_runs_again():
    def defined(word):
        class Remark(wb.Pass):
            def apply(self, plan, statistics):
                plan.note("y", "remarked", word)

        return Remark()

    proto = model("(float[1,8] x) => (float[1,4] y) { y = MatMul (x, w) }", w=(8, 4))
    bench = wb.Workbench(proto, feeds(proto, 4))
    for word in ("first", "second"):
        bench.recipe = bench.recipe.add(defined(word))
        assert list(bench.run().steps["remark"].changes.reason) == [word]


def test_mistakes_in_your_own_pass_are_named(tmp_path):
    class Undecorated(wb.Pass):
        size: int = wb.option(1, "A size.")

    class Early(wb.Pass):
        stage = "prepare"

    class Smooth(wb.Pass):
        pass

    @dataclass(frozen=True)
    class Demanding(wb.Pass):
        size: int

    for own, message in [
        (NarrowWeights, "an instance"),
        (Undecorated(), "needs @dataclass"),
        (Early(), "place, scale, repair"),
        (Smooth(), "built-in"),
        (Demanding(1), "size needs a default"),
    ]:
        with pytest.raises(wb.WorkbenchError, match=message):
            wb.Recipe().add(own)
    with pytest.raises(wb.WorkbenchError, match="subclasses of Pass"):
        wb.Recipe.load(tmp_path / "recipe.toml", passes=[NarrowWeights()])


@pytest.fixture
def with_a_later_pass(monkeypatch):
    @dataclass(frozen=True)
    class Later(wb.Pass):
        """A pass that a later release has on by default."""

    monkeypatch.setattr("workbench.recipe.BUILT_IN", (*BUILT_IN, Later))
    assert wb.Recipe().is_enabled("later")


@pytest.mark.usefixtures("with_a_later_pass")
def test_a_saved_recipe_gives_the_passes_that_it_gave():
    path = Path(__file__).with_name("fixtures") / "recipe_v1_saved.toml"
    recipe, stated = wb.Recipe.load(path), tomllib.loads(path.read_text())["passes"]
    on = {each.name for each in recipe.passes if recipe.is_enabled(each.name)}
    assert on == {name for name, table in stated.items() if table["enabled"]}
    assert stated.keys() == PASSES_OF_THIS_VERSION


@pytest.mark.usefixtures("with_a_later_pass")
def test_a_later_pass_is_on_only_where_the_file_names_it(load, tmp_path):
    assert load("version = 1") == wb.Recipe().disable("later", *LATER)
    wb.Recipe().save(tmp_path / "new.toml")
    assert wb.Recipe.load(tmp_path / "new.toml") == wb.Recipe()
