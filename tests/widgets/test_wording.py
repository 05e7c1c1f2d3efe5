import pytest

import workbench as wb
from workbench.measure.comparison import moved
from workbench.measure.latency import Latency
from workbench.measure.outputs.figures import SPECTRAL, SQNR, TOP_1
from workbench.widgets.wording import latency_headline, recipe_change


@pytest.mark.parametrize(
    ("latency", "value", "bad"),
    [
        (Latency(10, 10, 5, (1.9, 2.1), (1.9, 2.1), 9), "2.00× faster", False),
        (Latency(10, 10, 9.8, (0.98, 1.06), (0.98, 1.06), 9), "no measurable change", False),
        (Latency(10, 10, 20, (0.45, 0.55), (0.45, 0.55), 9), "2.00× slower", True),
        (Latency(10, 4, 5, (1.9, 2.1), (0.7, 0.9), 9), "2.00× faster", True),
    ],
)
def test_latency_is_put_honestly(latency, value, bad):
    headline = latency_headline(latency)
    assert (headline.value, headline.bad) == (value, bad)
    assert ("but slower than prepared" in headline.detail) == (bad and "faster" in value)


def test_a_language_model_has_a_speed_for_each_phase_and_either_can_be_bad():
    prompt = Latency(1200, None, 1500, (0.7, 0.9), (1, 1), 9)
    token = Latency(50, None, 20, (2.4, 2.6), (1, 1), 9)
    phases = {"prompt": prompt, "token": token}
    headline = latency_headline(Latency(2800, None, 2140, (1.2, 1.4), (1, 1), 9, by_phase=phases))
    assert (headline.value, headline.bad) == ("prompt 0.80×, token 2.50×", True)
    assert headline.detail == "prompt 1200 → 1500 ms, token 50 → 20 ms"


def test_a_change_of_recipe_names_only_what_differs():
    old = wb.Recipe().disable("equalize")
    new = old.disable("pool_qdq").enable("keep_float", nodes=["a", "b"])
    assert recipe_change(old, new) == "pool_qdq off; keep_float nodes = 2 names"
    assert recipe_change(old, old) == ""


def test_another_target_is_named_without_its_defaults():
    old = wb.Recipe().disable("equalize")
    assert recipe_change(old, old.with_target("tensorrt")) == "target tensorrt"


@pytest.mark.parametrize(
    ("figure", "delta", "bounds", "words"),
    [
        (SQNR, 0.5, (0.2, 0.9), "SQNR better by 0.5 dB (0.2 to 0.9)"),
        (SQNR, -0.5, (-0.9, -0.2), "SQNR worse by 0.5 dB (0.2 to 0.9)"),
        (SPECTRAL, 0.5, None, "spectral distance worse by 0.50 dB"),
        (TOP_1, -0.02, (-0.03, -0.01), "top-1 worse by 2.0 points (1.0 to 3.0)"),
    ],
)
def test_a_change_says_whether_it_is_for_the_better(figure, delta, bounds, words):
    assert moved(figure, delta, bounds) == words
