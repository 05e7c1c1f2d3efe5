"""From tokens to feeds, and what is measured on them."""

import numpy as np
import onnx
import pytest

import workbench as wb
from tests import decoders
from tests.models import feeds, model
from workbench.runtime.session import Session

IDS = decoders.sequences()
FORMS = {"cache": {}, "merged": {"merged": True}}


def log_shares(logits):
    logits = logits.astype(float) - logits.max(-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


@pytest.fixture(scope="module")
def result():
    return wb.quantize(decoders.decoder(), IDS)


def test_divergence_and_perplexity_are_those_of_one_call_on_each_sequence(result):
    readers = map(decoders.reader, (decoders.decoder(), result.model))
    exact, rounded = (np.array([log_shares(read(ids)) for ids in IDS]) for read in readers)
    losses = (np.take_along_axis(s[:, :-1], IDS[:, 1:, None], 2).mean() for s in (exact, rounded))
    accuracy = result.accuracy
    divergence = (np.exp(exact) * (exact - rounded)).sum(-1).mean()
    assert accuracy.divergence == pytest.approx(divergence, rel=0.02)
    assert accuracy.perplexity == pytest.approx([np.exp(-loss) for loss in losses], rel=1e-3)
    assert (accuracy.metric, list(accuracy.outputs.output)) == ("divergence", ["logits"])
    assert result.worst_samples.divergence.is_monotonic_decreasing


@pytest.mark.parametrize("form", FORMS)
def test_a_model_is_measured_on_the_cache_that_it_wrote(form):
    exact, forgetful = (decoders.decoder(**FORMS[form]) for _ in range(2))
    for node in forgetful.graph.node:
        node.output[:] = ["kept" if name == "present.0.v" else name for name in node.output]
        node.input[:] = ["kept" if name == "present.0.v" else name for name in node.input]
    forgetful.graph.node.add(op_type="Neg", input=["kept"], output=["present.0.v"])
    assert np.array_equal(*(decoders.reader(each)(IDS[0]) for each in (exact, forgetful)))
    assert wb.compare(exact, forgetful, IDS).accuracy.divergence > 0.01
    assert wb.compare(exact, exact, IDS).accuracy.divergence == 0


def test_texts_arrays_and_whole_feeds_give_one_file(result, tmp_path):
    texts = wb.texts(decoders.sentences(length=24), decoders.tokenizer())
    np.savez(tmp_path / "ids.npz", input_ids=IDS[:, None].astype(np.int32))
    whole = list(result.project.calibration)
    assert whole[0]["past_key_values.0.k"].shape == (1, 1, 0, decoders.WIDTH)
    for data in (texts, tmp_path / "ids.npz", whole):
        assert wb.quantize(decoders.decoder(), data).fingerprint == result.fingerprint


def test_padding_has_no_position_and_is_not_scored():
    pads = np.zeros((len(IDS), 5), int)
    padded = {"input_ids": np.c_[pads, IDS], "attention_mask": np.c_[pads, np.ones_like(IDS)]}
    proto = decoders.decoder()
    plain, other = (wb.compare(proto, proto, data) for data in (IDS, padded))
    assert other.accuracy.perplexity == pytest.approx(plain.accuracy.perplexity, rel=1e-4)
    assert list(other.token_table(3).token) == list(IDS[3, 1:])


def test_a_feed_goes_on_from_its_own_cache():
    proto = decoders.decoder()
    bench = wb.Workbench(proto, IDS[:1, :10])
    outputs = Session(proto.SerializeToString())(bench.calibration[0])
    cache = {k.replace("present", "past_key_values"): v for k, v in outputs.items() if "." in k}
    compared = wb.compare(proto, proto, [{"input_ids": IDS[:1, 10:], **cache}])
    logs = log_shares(decoders.reader(proto)(IDS[0]))[10:-1]
    expected = np.exp(-np.take_along_axis(logs, IDS[0, 11:, None], 1).mean())
    assert compared.accuracy.perplexity[0] == pytest.approx(expected, rel=1e-4)


def test_a_decoder_with_an_unknown_input_for_each_token_takes_whole_feeds(result):
    proto = decoders.decoder()
    proto.graph.input.add(name="segments", type=proto.graph.input[0].type)
    proto.graph.node[0].input[1] = "sum"
    proto.graph.node.insert(0, onnx.helper.make_node("Add", ["input_ids", "segments"], ["sum"]))
    data = [feed | {"segments": 0 * feed["input_ids"]} for feed in result.project.calibration]
    other = wb.quantize(proto, data)
    assert other.accuracy.divergence == pytest.approx(result.accuracy.divergence, rel=0.2)
    assert not other.writes


def test_calibration_takes_both_branches_of_a_merged_decoder():
    merged = wb.quantize(decoders.decoder(merged=True), IDS)
    layers = merged.formats[merged.formats.op == "MatMul"]
    assert (len(layers), set(layers.format), merged.warnings) == (22, {"w8a8"}, [])
    assert merged.size < 0.33 * merged.float_size


def test_the_verdict_and_the_findings_rest_on_divergence_and_not_on_the_scores_sqnr():
    def with_offset(offset):
        proto = decoders.decoder()
        proto.graph.node[-1].output[0] = "plain"
        proto.graph.node.add(op_type="Add", input=["plain", "offset"], output=["logits"])
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(offset), "offset"))
        return proto

    shifted = wb.compare(with_offset(0), with_offset(9), IDS)
    assert shifted.accuracy.worst_sqnr < 0
    assert shifted.judge(shifted.accuracy).status == "good"

    harsh = wb.Recipe().enable("activation_ranges", percentile=60.0).disable("protect_sensitive")
    clipped = wb.quantize(with_offset(1000), IDS, harsh)
    assert clipped.accuracy.worst_sqnr > 40
    assert clipped.judge(clipped.accuracy).status == "damaged"
    assert "clipping" in list(clipped.diagnose().cause)


def test_a_prompt_and_a_token_are_timed_apart(result):
    prompt, token = result.baseline.timed_feeds
    assert (prompt["input_ids"].shape, prompt["past_key_values.1.v"].shape[2]) == ((1, 12), 0)
    assert (token["input_ids"].shape, token["past_key_values.1.v"].shape[2]) == ((1, 1), 12)
    assert token["position_ids"].tolist() == [[12]]
    phases = result.latency.phases
    assert list(phases.phase) == ["prompt", "token"]
    assert list(phases.speedup) == pytest.approx(list(phases.float_ms / phases.quantized_ms))


@pytest.mark.parametrize("options", [*FORMS.values(), {"cache": False}], ids=[*FORMS, "no cache"])
def test_generate_gives_both_greedy_continuations(options):
    protos = [decoders.decoder(tied=False, **options, gain=np.full(64, g)) for g in (1.0, 1.1)]
    expected = [list(IDS[0, :3]), list(IDS[0, :3])]
    for read, ids in zip(map(decoders.reader, protos), expected, strict=True):
        for _ in range(12):
            ids.append(read(ids)[-1].argmax())
    compared = wb.compare(*protos, wb.texts(decoders.sentences(), decoders.tokenizer()))
    found = compared.generate(" ".join(decoders.WORDS[n] for n in IDS[0, :3]), tokens=12)
    assert found.ids == (expected[0][3:], expected[1][3:])
    assert found.quantized == " ".join(decoders.WORDS[n] for n in expected[1][3:])
    assert found.parts_at == np.flatnonzero(np.not_equal(*found.ids))[0]
    parting = found.tokens.iloc[found.parts_at]
    assert parting.text == parting.float_choice != parting.quantized_choice
    assert compared.generate(IDS[0, :3], tokens=12).ids == found.ids


def test_generation_ends_where_the_models_settings_say(tmp_path):
    folder = decoders.exported(tmp_path, tied=False)
    assert wb.quantize(folder).name == folder.name
    first, second, *_ = wb.quantize(folder).generate("w1 w2", 4).ids[0]
    (folder / "generation_config.json").write_text(f'{{"eos_token_id": [0, {second}]}}')
    assert wb.quantize(folder).generate("w1 w2", 4).ids[0] == [first, second]


def test_generate_says_what_it_lacks(result):
    with pytest.raises(wb.WorkbenchError, match="needs a tokenizer"):
        result.generate("w1")
    with pytest.raises(wb.WorkbenchError, match="at least one token"):
        result.generate("", tokenizer=decoders.tokenizer())
    with pytest.raises(wb.WorkbenchError, match="1 or more tokens"):
        result.generate([4], tokens=0)
    with pytest.raises(wb.WorkbenchError, match="needs a language model"):
        wb.quantize(STREAMING).generate([4])


def test_labels_beside_the_texts_do_not_replace_divergence(tmp_path):
    rows = (f"{text},{n % 2}" for n, text in enumerate(decoders.sentences()))
    (tmp_path / "texts.csv").write_text("\n".join(["text,label", *rows]))
    texts = wb.texts(tmp_path / "texts.csv", decoders.tokenizer())
    assert wb.quantize(decoders.decoder(), texts).accuracy.metric == "divergence"


STREAMING = model(
    """(float[batch,8] x, float[batch,8] state) => (float[batch,8] next) {
        a = MatMul (x, w)  b = MatMul (state, v)  next = Add (a, b) }""",
    w=np.eye(8),
    v=np.eye(8),
)
ONES = {"x": np.ones((1, 8), np.float32)}


@pytest.mark.parametrize(
    ("data", "largest"),
    [
        ([ONES] * 12, 11),
        ([ONES | {"state": ONES["x"] * 2}] * 12, 13),
        ([[ONES] * 4, [ONES] * 6, [ONES] * 2], 5),
    ],
    ids=["from zeros", "from the first feed's", "anew for each sequence"],
)
def test_calibration_sees_the_state_as_it_grows(data, largest):
    result = wb.quantize(STREAMING, data, state={"next": "state"})
    assert result.channels("state").high.max() == largest
    assert result.accuracy.worst_sqnr > 30


def test_a_state_of_unknown_size_must_be_given():
    proto = model("(float[1,8] x, float[a,b] state) => (float[a,b] next) { next = Add (x, state) }")
    with pytest.raises(wb.WorkbenchError, match="the data must give it"):
        wb.quantize(proto, [{"x": feeds(proto)[0]["x"]}], state={"next": "state"})
