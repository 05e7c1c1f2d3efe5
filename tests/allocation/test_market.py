from itertools import chain, combinations, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st
from workbench.tuning.frontier import Frontier

CHAIN = {("a", "b"): 1.0, ("b", "c"): 1.0}


def test_a_layer_that_is_slower_in_integers_stays_so_if_converting_costs_more():
    noise = dict.fromkeys("abc", 1.0)
    assert Frontier(noise, {"a": 5, "b": -1.5, "c": 5}, CHAIN).fastest == set()
    assert Frontier(noise, {"a": 5, "b": -2.5, "c": 5}, CHAIN).fastest == {"b"}


def test_a_cheap_layer_between_two_noisy_ones_goes_with_them():
    frontier = Frontier({"a": 9, "b": 0, "c": 9, "d": 1}, {"a": 1, "b": 0.5, "c": 1, "d": 9}, CHAIN)
    assert frontier.between(frontier.fastest, frontier.everything) == set("abc")


def numbers(low, size):
    return st.lists(st.integers(low, 9), min_size=size, max_size=size)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(numbers(1, 5), numbers(-3, 5), numbers(0, 4))
def test_no_other_choice_is_both_faster_and_quieter(noise, extra, conversions):
    names = "abcde"
    tables = (names, noise), (names, extra), (pairwise(names), conversions)
    frontier = Frontier(*(dict(zip(*table, strict=True)) for table in tables))

    def walk(fewer, more):
        middle = frontier.between(fewer, more)
        return [fewer] if middle is None else walk(fewer, middle) + walk(middle, more)

    def removed(layers):
        return sum(frontier.noise[name] for name in layers)

    choices = [frozenset(c) for c in chain(*(combinations(names, n) for n in range(6)))]
    for found in walk(frontier.fastest, frontier.everything):
        faster = [choice for choice in choices if frontier.ms(choice) < frontier.ms(found)]
        assert all(removed(choice) < removed(found) for choice in faster)
