import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.decoders import exported, sentences
from workbench.measure.language import Generation
from workbench.widgets import View
from workbench.widgets.topics.tokens import continuations, marked


def table(texts, divergence=0.0, chosen=None):
    columns = {"float_choice": texts, "quantized_choice": chosen or texts}
    return pd.DataFrame({"text": texts, "divergence": divergence, **columns})


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    folder = exported(tmp_path_factory.mktemp("decoder"))
    recipe = wb.Recipe().disable("protect_sensitive")
    return wb.Workbench(folder, wb.texts(sentences(8), folder), recipe=recipe)


def test_a_mark_deepens_with_the_logarithm_of_the_divergence():
    found = marked(table(list("abcd"), [0, 0.003**0.5, 7, np.nan], list("abxd")))["tokens"]
    assert [token["heat"] for token in found] == [0, 0.5, 1, 1]
    assert [token["differs"] for token in found] == [False, False, True, False]
    assert found[2]["detail"] == "'c': 7 nats. The float model chooses 'c', the quantized one 'x'."


def test_a_sample_of_one_token_says_that_it_is_too_short():
    assert "too short" in marked(table([]))["summary"]


@pytest.mark.parametrize(("start", "prompt"), [(" ", "Say"), ("", "Say ")])
def test_continuations_part_between_tokens_however_a_tokenizer_treats_spaces(start, prompt):
    texts = f"{start}a cat", f"{start}a car"
    found = continuations(Generation("Say", *texts, 1, ([], []), table([" a", " cat"])))
    assert (found["prompt"], found["same"]) == (prompt, f"{start}a")
    assert (found["rests"], found["parting"]) == ([" cat", " car"], "They part at token 2.")


def test_only_a_language_model_has_tokens(page, writer, open_page):
    assert page.ask("language") is None
    page = open_page(View(writer))
    assert page.ask("language")["feeds"] == 8
    shown = "".join(token["text"] for token in page.ask("tokens", feed=3)["tokens"])
    assert shown.split() == sentences(8)[3].split()[1:]


def test_a_prompt_is_text_or_a_list_of_token_ids(writer, open_page):
    page, written = open_page(View(writer)), writer.run().generate("w1 w2", 5)
    found = page.ask("generation", prompt="w1 w2", tokens=5)
    assert [found["same"] + rest for rest in found["rests"]] == [
        written.reference,
        written.quantized,
    ]
    assert page.ask("generation", prompt=" [4, 5]", tokens=5) == found
    assert "token" in page.stages("generation", prompt=" ", tokens=5)[-1]["error"]


def test_the_header_has_the_perplexity(writer, open_page):
    figure, accuracy = open_page(View(writer)).ask("accuracy"), writer.run().accuracy
    assert figure["value"] == f"{accuracy.divergence:.3g} nats".replace("-", "−")
    assert figure["detail"].endswith("perplexity {:.4g} → {:.4g}".format(*accuracy.perplexity))


def test_an_encoder_and_its_decoder_are_saved_as_a_folder(tmp_path, open_page, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = open_page(View(wb.Workbench(exported(tmp_path / "pair", translating=True))))
    assert page.state["files"]["model"] == "pair.int8"
    for path, replace, outcome in [
        ("pair.int8", False, "Saved"),
        ("pair.int8", False, "exists already"),
        ("pair.int8", True, "Saved"),
        ("pair", True, "one of the inputs"),
    ]:
        page.do("save", kind="model", path=path, replace=replace)
        assert outcome in page.notice["text"]
    assert len(list((tmp_path / "pair.int8").glob("*.onnx"))) == 2
