import pytest

import workbench as wb
from workbench.measure.latency import Latency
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
