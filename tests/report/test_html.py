import hashlib
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import onnx
import pandas as pd
import pytest

import workbench as wb
from tests.decoders import exported, sentences
from tests.exhibits.pairs import voice
from tests.models import feeds
from tests.widgets.networks import MARKUP, bench_of, lopsided, residual, uncured, with_markup
from workbench.measure.language import Generation


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.addresses = "", []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        if self.lasttag not in ("script", "style"):
            self.text += data


@pytest.fixture(scope="module")
def bench():
    recipe = wb.Recipe().enable("keep_float", nodes=[f"inner{MARKUP}"])
    return bench_of(with_markup(residual()), recipe=recipe)


def test_a_report_holds_the_measurements_and_loads_nothing(bench, tmp_path):
    result = bench.run()
    result.report(tmp_path / "a réport.html")
    report = Document((tmp_path / "a réport.html").read_text("utf-8"))
    assert f"{result.accuracy.worst_sqnr:.1f}" in report.text
    assert result.recipe.to_python() in report.text
    assert f"g{MARKUP}" in report.text
    assert "onnxruntime" in report.text
    assert [address[:19] for address in report.addresses] == ["data:image/svg+xml;"] * 4


def test_samples_are_in_a_report_only_if_asked_for(tmp_path):
    def kinds(**options):
        voice().report(tmp_path / "report.html", **options)
        addresses = Document((tmp_path / "report.html").read_text("utf-8")).addresses
        return Counter(address.split(";")[0] for address in addresses)

    assert kinds(samples=1) == kinds() + Counter({"data:audio/wav": 2, "data:image/svg+xml": 1})
    with pytest.raises(wb.WorkbenchError, match="0 to 24 samples"):
        kinds(samples=25)


def test_a_report_says_where_the_error_comes_from(tmp_path):
    result = bench_of(with_markup(lopsided())).run(uncured())
    result.report(tmp_path / "report.html")
    text = Document((tmp_path / "report.html").read_text("utf-8")).text
    section = text[text.index("Error budget") : text.index("Findings")]
    share = result.error_budget.share[0]
    assert f"holds {share:.0%} of the error" in section
    assert f"second{MARKUP}activation{share:.1%}" in section


def test_a_model_without_data_gets_a_report_that_says_what_is_missing(bench, tmp_path):
    wb.Workbench(bench.run().model).run().report(tmp_path / "report.html")
    assert "Measuring needs data" in Document((tmp_path / "report.html").read_text("utf-8")).text


def test_a_report_into_a_missing_folder_is_refused(bench, tmp_path):
    with pytest.raises(wb.WorkbenchError, match="Cannot write"):
        bench.run().report(tmp_path / "missing" / "report.html")


def test_results_steps_recipes_and_benches_show_names_as_text(bench):
    result = bench.run()
    cards = [each._repr_html_() for each in (result, result.steps["keep_float"], result.recipe)]
    for card in map(Document, [*cards, bench._repr_mimebundle_()[0]["text/html"]]):
        assert "<img src=x onerror=" in card.text
        assert "x" not in card.addresses


def test_a_results_card_has_its_measurements(bench):
    result = bench.run()
    assert f"{result.latency.quantized_ms:.3g} ms" in Document(result._repr_html_()).text


def test_a_report_leads_with_the_verdict_and_says_what_it_is_about(tmp_path):
    path, data = tmp_path / "net.onnx", tmp_path / "data.npy"
    onnx.save(proto := residual(), path)
    np.save(data, np.concatenate([x for feed in feeds(proto, 24) for x in feed.values()]))
    result = wb.Workbench(path, data).tune(min_sqnr=12.5, time_limit=0.01)
    result.report(tmp_path / "report.html")
    text = Document((tmp_path / "report.html").read_text("utf-8")).text
    assert text.lower().index(result.verdict.status) < text.index("Accuracy")
    assert f"{path}, SHA-256 {hashlib.sha256(path.read_bytes()).hexdigest()}" in text
    assert f"24 unlabelled samples in 24 feeds, from {data}" in text
    assert "the fastest model with at least 12.5 dB, within 0.01 s" in text


def test_a_generation_shows_its_tokens_as_text():
    pieces = dict.fromkeys(("text", "float_choice", "quantized_choice"), MARKUP)
    tokens = pd.DataFrame({**pieces, "divergence": [0.5]})
    written = Generation(MARKUP, MARKUP, f"other{MARKUP}", 0, ([1], [2]), tokens)
    card = Document(written._repr_html_())
    assert (card.text.count(MARKUP), card.addresses) == (5, [])
    assert "They part at token 1." in card.text


def test_a_language_models_report_has_its_figures_and_none_of_its_text(tmp_path):
    folder, texts = exported(tmp_path / "decoder", blocks=1), sentences(8)
    result = wb.Workbench(folder, evaluation=wb.texts(texts, folder)).run()
    result.report(tmp_path / "report.html")
    for html in (tmp_path / "report.html").read_text("utf-8"), result._repr_html_():
        text = Document(html).text
        assert "perplexity {:.4g} → {:.4g}".format(*result.accuracy.perplexity) in text
        assert f"token {result.latency.by_phase['token'].speedup:.2f}×" in text
        assert not set(text.split()) & {word for each in texts for word in each.split()}
