import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import workbench as wb
from tests.calibration.watching import passes_over_data
from tests.models import feeds, model, sqnr
from workbench import progress
from workbench.measure import latency

NETWORK = model(
    """(float[1,8,6,6] image) => (float[1,8,1,1] scores) {
        h = Conv (image, w)  r = Relu (h)  c = Conv (r, v)  s = Add (c, r)
        j = Concat <axis = 1> (s, r)  p = GlobalAveragePool (j)  scores = Conv (p, wide) }""",
    w=(8, 8, 1, 1),
    v=(8, 8, 1, 1),
    wide=(8, 16, 1, 1),
)
DATA = feeds(NETWORK, 16)


class Module:
    """It has the name of PyTorch's class, and stands in for it."""

    __module__ = "torch.nn.modules.module"


def flipped(recipe, name):
    return recipe.disable(name) if recipe.is_enabled(name) else recipe.enable(name)


@pytest.fixture
def brief_timing(monkeypatch):
    monkeypatch.setattr(latency, "_MAX_ROUNDS", 7)


def test_a_toggle_after_prepare_does_not_read_the_data_again():
    bench = wb.Workbench(NETWORK, DATA)
    with passes_over_data() as passes:
        bench.run()
        for each in bench.recipe.passes:
            if each.stage != "prepare" and each.name != "adaptive_rounding":
                assert bench.run(flipped(bench.recipe, each.name)).model.graph.node
        for method in ("minmax", "average", "percentile", "entropy", "mse"):
            assert len(bench.run(bench.recipe.enable("activation_ranges", method=method)).scales)
    assert passes == ["Calibrating"]


def test_a_pass_with_statistics_of_its_own_reads_the_data_once_more():
    bench, adaptive = wb.Workbench(NETWORK, DATA), wb.Recipe().enable("adaptive_rounding")
    with passes_over_data() as passes:
        for recipe in (adaptive, adaptive.disable("channel_scales"), adaptive.disable("pool_qdq")):
            bench.run(recipe)
    assert passes == ["Calibrating", "Measuring second moments"]


def test_a_result_does_not_depend_on_what_ran_before_it():
    bench, start = wb.Workbench(NETWORK, DATA), wb.Recipe().enable("adaptive_rounding")
    for name in [each.name for each in start.passes if each.stage != "prepare"]:
        recipe = flipped(start, name)
        assert bench.run(recipe).model == wb.quantize(NETWORK, DATA, recipe).model, name


def test_run_follows_the_benchs_recipe_and_remembers_results():
    bench = wb.Workbench(NETWORK, DATA)
    first, bench.recipe = bench.run(), wb.Recipe().disable("pool_qdq")
    assert "pool_qdq" not in bench.run().steps
    assert bench.run(wb.Recipe()) is first


def test_each_step_starts_where_the_last_ended():
    result = wb.quantize(NETWORK, DATA)
    steps = list(result.steps.values())
    later = [*(step.before for step in steps[1:]), result.model]
    assert [step.after.graph for step in steps] == [each.graph for each in later]


def test_work_that_was_stopped_can_be_started_again():
    def stop(label, done, total):
        if (label, done) == ("Calibrating", 5):
            raise KeyboardInterrupt

    bench = wb.Workbench(NETWORK, iter(DATA))
    with progress.watching(stop), pytest.raises(KeyboardInterrupt):
        bench.run()
    assert bench.run().model == wb.quantize(NETWORK, DATA).model


def test_the_model_and_the_data_are_never_changed(tmp_path):
    proto, data = onnx.load_from_string(NETWORK.SerializeToString()), feeds(NETWORK, 16)
    assert wb.quantize(proto, data).accuracy.samples == 16
    assert proto == NETWORK
    np.testing.assert_equal(data, DATA)
    onnx.save(NETWORK, path := tmp_path / "model.onnx")
    with pytest.raises(wb.WorkbenchError, match="one of the inputs"):
        wb.quantize(path, DATA).save(path)
    assert onnx.load(path) == NETWORK


def test_ablate_gives_each_flip_minus_the_recipe(brief_timing):
    bench = wb.Workbench(NETWORK, DATA)
    table = bench.ablate().set_index("name")
    assert list(table.index) == [each.name for each in bench.recipe.passes]
    assert not table.enabled["adaptive_rounding"]
    with_it, without = (bench.run(r).model for r in (None, flipped(bench.recipe, "channel_scales")))
    expected = sqnr(NETWORK, without, DATA) - sqnr(NETWORK, with_it, DATA)
    assert table.sqnr_delta["channel_scales"] == pytest.approx(expected, abs=1e-3)
    assert (table.latency_low <= table.latency_delta).all()
    assert (table.latency_delta <= table.latency_high).all()
    idle = table.loc["embedding_qdq"]
    assert (idle.metric_delta, idle.sqnr_delta, idle.latency_delta) == (0, 0, 0)


def test_ablate_on_a_simulated_target_claims_no_latency():
    table = wb.Workbench(NETWORK, DATA).ablate(wb.Recipe("tensorrt"))
    assert table.latency_delta.isna().all()
    assert table.sqnr_delta.notna().all()


def test_trials_are_the_recipes_that_were_measured(brief_timing):
    bench = wb.Workbench(NETWORK, DATA)
    assert bench.trials().empty
    result, _ = bench.run(), bench.run(wb.Recipe().disable("pool_qdq"))
    expected = [result.recipe, result.accuracy.worst_sqnr, result.latency.speedup, True]
    assert bench.trials()[["recipe", "sqnr", "speedup", "pareto"]].values.tolist() == [expected]


def test_latency_is_timed_on_the_given_feed_and_threads(monkeypatch, brief_timing):
    proto = model("(float[n,8] x) => (float[n,8] y) { y = MatMul (x, w) }", w=(8, 8))
    result = wb.quantize(proto, feeds(proto), threads=2, latency_feed=np.ones((5, 8)))
    run, seen = ort.InferenceSession.run, set()

    def spy(session, outputs, feed, options):
        seen.add((feed["x"].shape, session.get_session_options().intra_op_num_threads))
        return run(session, outputs, feed, options)

    monkeypatch.setattr(ort.InferenceSession, "run", spy)
    assert result.latency.quantized_ms > 0
    assert seen == {((5, 8), 2)}


@pytest.fixture
def accelerator(monkeypatch):
    """Pretend that CUDA is installed, and list what each session asked for. It runs on the CPU."""
    asked, available = [], ort.get_available_providers()

    class Session(ort.InferenceSession):
        starts = True

        def __init__(self, source, options, providers, **more):
            super().__init__(source, options, ["CPUExecutionProvider"], **more)
            asked.append(list(providers))

        def get_providers(self):
            return ["CUDAExecutionProvider"] * self.starts + ["CPUExecutionProvider"]

    monkeypatch.setattr(ort, "InferenceSession", Session)
    monkeypatch.setattr(
        ort, "get_available_providers", lambda: ["CUDAExecutionProvider", *available]
    )
    return asked


def test_providers_run_the_float_model_and_the_target_the_result(accelerator):
    cuda = [("CUDAExecutionProvider", {"device_id": 1})]
    bench = wb.Workbench(NETWORK, DATA, providers=cuda)
    accelerator.clear()
    result = bench.run(wb.Recipe().disable("protect_sensitive"))
    assert accelerator[-1:] == [cuda]
    assert all(asked == cuda for asked in accelerator)
    accelerator.clear()
    assert result.accuracy.samples == 16
    assert sorted(accelerator, key=str) == [["CPUExecutionProvider"], cuda]


def test_a_provider_that_does_not_start_is_an_error(accelerator):
    ort.InferenceSession.starts = False
    with pytest.raises(wb.WorkbenchError, match="CUDAExecutionProvider is installed but failed"):
        wb.quantize(NETWORK, DATA, providers=["CUDAExecutionProvider"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": 5}, "a path or an onnx.ModelProto"),
        ({"custom_ops": 5}, "the path of a library"),
        ({"calibration": []}, "no samples"),
        ({"calibration": [{"imag": DATA[0]["image"]}]}, "'image'"),
        ({"evaluation": [np.ones((1, 6, 6, 8))]}, "Evaluation data .* channel-last"),
        ({"labels": [1, 2]}, "labels"),
        ({"metric": 5}, "Expected a function"),
        ({"metric": "cosin"}, "Did you mean 'cosine'"),
        ({"outputs": {"score": "classes"}}, "Did you mean 'scores'"),
        ({"outputs": {"scores": "class"}}, "Did you mean 'classes'"),
        ({"model": Module()}, "torch.onnx.export"),
        ({"recipe": "recipe.toml"}, "Recipe.load"),
        ({"threads": 0}, "1 or more threads"),
        ({"providers": ["CPUExecutionProvder"]}, "Did you mean 'CPUExecutionProvider'"),
        ({"providers": "NoSuchProvider"}, "unavailable"),
        ({"state": {"score": "image"}}, "Did you mean 'scores'"),
        ({"state": {"scores": "imag"}}, "Did you mean 'image'"),
        ({"state": ["scores"]}, "Expected a dict"),
        ({"reference": model("(float[1] x) => (float[1] y) { y = Neg (x) }")}, "inputs x, but"),
    ],
)
def test_bad_arguments_say_what_was_expected(options, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.Workbench(**{"model": NETWORK, "calibration": DATA} | options)


def test_a_misspelt_example_gets_the_nearest_name():
    with pytest.raises(wb.WorkbenchError, match="Did you mean 'mobilenet'"):
        wb.example("mobilnet")


def test_importing_is_light_and_switches_telemetry_off_first():
    code = """if True:
        import os, sys

        class Watch:
            def find_spec(self, name, path, target=None):
                if name == "onnxruntime":
                    print(os.environ.get("ORT_DISABLE_TELEMETRY"))

        sys.meta_path.insert(0, Watch())
        import workbench

        workbench.Recipe("openvino")
        print(*sys.modules)"""
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    telemetry_off, *modules = printed.split()
    assert telemetry_off == "1"
    heavy = {"matplotlib", "ipywidgets", "anywidget", "IPython", "jupyterlab", "netron", "openvino"}
    assert not {*heavy, "workbench.widgets", "onnxruntime.quantization"} & set(modules)
