from itertools import pairwise, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.allocation.approach import Approach, Candidate
from workbench.allocation.market import Link, Market, Offer


def market(noise, extra, pairs=(), conversions=()):
    """A chain of layers, each of which costs 10 with pairs, and `extra` more in float."""
    names = "abcdefgh"[: len(noise)]
    offers = {
        name: {"w8a8": Offer(10, own), "float": Offer(10 + more, 0)}
        for name, own, more in zip(names, noise, extra, strict=True)
    }
    between = zip(pairwise(names), pairs, conversions, strict=False)
    return Market(offers, [Link(ends, own, ends, cost) for ends, own, cost in between])


def floats(formats):
    return "".join(node for node, name in formats.items() if name == "float")


def test_a_layer_that_is_slower_in_integers_stays_so_if_converting_costs_more():
    assert floats(market([1, 1, 1], [5, -1.5, 5], [0, 0], [1, 1]).at(0)) == ""
    assert floats(market([1, 1, 1], [5, -2.5, 5], [0, 0], [1, 1]).at(0)) == "b"


def test_a_pair_goes_only_with_both_of_its_nodes():
    assert floats(market([0, 0, 0, 1], [1, 1, 1, 9], [0, 50, 0], [0, 0, 0]).within(2)) == "bc"


def numbers(low, size):
    return st.lists(st.integers(low, 9), min_size=size, max_size=size)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(numbers(1, 5), numbers(-3, 5), numbers(0, 4), numbers(0, 4), st.integers(0, 40))
def test_no_other_choice_is_both_cheaper_and_quieter(noise, extra, pairs, conversions, allowed):
    each = market(noise, extra, pairs, conversions)
    found = each.within(allowed)
    assert each.noise(found) <= allowed
    for names in product(["w8a8", "float"], repeat=5):
        other = dict(zip("abcde", names, strict=True))
        assert each.cost(other) >= each.cost(found) or each.noise(other) > each.noise(found) - 1e-9


def approach(gloom):
    """Each float layer halves the noise, and measuring finds `gloom` dB less than the market."""
    each = market([0.1 / 2**n for n in range(8)], [5] * 8)

    def measure(formats):
        return 10 + 3 * len(floats(formats)) - 3 - gloom

    start = Candidate(each.at(0), each.noise(each.at(0)), measure(each.at(0)))
    return Approach(each, start, 1, measure)


@pytest.mark.parametrize(("gloom", "expected"), [(0, "abcd"), (6, "abcdef"), (-6, "ab")])
def test_measuring_sets_the_markets_total_right(gloom, expected):
    assert floats(approach(gloom).to(18).formats) == expected


@pytest.mark.parametrize(("most_cost", "expected"), [(130, 19), (95, 16), (85, 13)])
def test_a_dear_aim_gives_way_to_what_is_enough(most_cost, expected):
    cost = market([0.1 / 2**n for n in range(8)], [5] * 8).cost
    assert approach(0).to(18, 12, lambda formats: cost(formats) > most_cost).level == expected
