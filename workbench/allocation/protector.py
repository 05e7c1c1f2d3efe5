"""The choices of `protect_sensitive`: from the error budget, and confirmed in the runtime."""

import math
from dataclasses import dataclass, field
from functools import partial

from workbench import targets
from workbench.algorithms.rounding import unmeasurable, unsuited
from workbench.allocation.approach import Approach, Candidate, Limit, first_guess
from workbench.allocation.check import Check
from workbench.allocation.level import level
from workbench.allocation.market import Formats, Market
from workbench.allocation.reasons import explained, without_budget
from workbench.allocation.survey import Survey, for_tokens, survey
from workbench.allocation.widening import Widening
from workbench.errors import WorkbenchError
from workbench.graph.layer import Layer
from workbench.measure.accuracy import Accuracy
from workbench.measure.baseline import Conditions
from workbench.memo import Memo, cached_property
from workbench.passes.place.protect_sensitive import Advice, ProtectSensitive
from workbench.pipeline import Pipeline
from workbench.plan.numbers import Numbers
from workbench.recipe import Recipe
from workbench.recipe.edits import all_in
from workbench.runtime.decoder import writes_tokens

#: A model is healthy if the first feeds come out this many dB over the aim.
_CLEARLY = 3.0
#: An aim is dear if it costs this many times the default, and more than a trifling time besides.
_DEAR, _TRIFLING_NS = (1.1, "a tenth"), 1e5
#: An NPU adds errors of its own to those that are simulated, so it gets this many dB more.
#: Probabilities get the second: their SQNR turns on the few near ½, which a check may well lack.
_WIDE_ROOMS = 12.0, 36.0
#: One token that is chosen otherwise changes a whole answer. So those get this many dB more, as far
#: as it costs no more than this.
_ANSWER_ROOM, _DEAR_ANSWER = 16.0, (1.3, "a quarter")
#: A language model in `w8` is rounded adaptively unless it has this many dB more than the aim.
_W8_ROOM = 6.0
#: The dB of room for probabilities, and what it may cost. Integers gain little up to the last.
_ROOMS, _MOST_FOR_ROOM, _LITTLE_GAIN = (3.0, 6.0), 1.1, 4 / 3
#: Adaptive rounding takes time now, so weights must hold this share of the noise, and it must save
#: the second of the cost. A weight then gets it if its noise is the third of what the aim allows.
_LEAST_WEIGHTS, _LEAST_SAVING, _LEAST_NOISE = 0.15, 0.03, 0.01


@dataclass(frozen=True, eq=False)
class Protector:
    """Gives advice for one recipe, in which the pass is off, from the calibration data alone."""

    pipeline: Pipeline
    conditions: Conditions
    recipe: Recipe
    _advice: Memo = field(default_factory=lambda: Memo(16), init=False)
    _surveys: Memo = field(default_factory=lambda: Memo(1), init=False)

    def __call__(self, aim: float, enough: float) -> Advice:
        return self._advice((aim, enough), partial(self._advise, aim, enough))

    def _advise(self, aim: float, enough: float) -> Advice:
        plan, target = self._plain.plan, targets.find(self.recipe.target)
        if any(pair.pinned for pairs in plan.quantizers.values() for pair in pairs):
            return Advice("the model came with quantizers of its own, which are pinned")
        statistics = self.pipeline.statistics(plan.graph)
        check = Check(statistics, target, self.conditions)
        plenty = self._narrow or writes_tokens(plan.graph) or plan.table.wide
        bare = Advice(
            feeds=check.many_feeds if plenty else check.other_feeds, statistics=statistics
        )
        if enough < aim:
            aim += _ANSWER_ROOM * self._answers + (_wide_room(check) if plan.table.wide else 0)
            aim += _W8_ROOM * (self.recipe["formats"].default == "w8")
        advice = self._measured(check, bare, aim, enough)
        return advice._replace(feeds=bare.feeds, statistics=statistics)

    def _measured(self, check: Check, bare: Advice, aim: float, enough: float) -> Advice:
        plan, start = self._plain.plan, self._advised(bare) if self._narrow else self._plain
        try:
            measured = check.measure(start, enough=aim + _CLEARLY)
        except WorkbenchError as error:
            return Advice(f"the outputs cannot be measured. {error}")
        found = f"{measured.samples} calibration samples come out at {_written(measured)}"
        if level(measured) >= aim:
            return Advice(f"{found}, which meets the aim of {aim:g}")
        if self.recipe["formats"].default == "w8":
            rounded = dict.fromkeys(plan.forms, "adaptive rounding costs no speed")
            return Advice(f"{found}, under the aim of {aim:g}", rounded=rounded)
        try:
            choose = self._by_size if self._narrow else self._by_budget
            advice = choose(check, bare, measured, aim, enough)
        except WorkbenchError as error:
            advice = without_budget(plan)._replace(summary=f"but there is no error budget. {error}")
        return advice._replace(summary=f"{found}, {advice.summary}")

    def _by_size(
        self, check: Check, bare: Advice, measured: Accuracy, aim: float, enough: float
    ) -> Advice:
        """The user chose 4 bits, so only an aim of their own is worth more than a few layers."""
        widening = self._surveys((), partial(Widening.of, self._advised(bare), check, measured))
        market, narrow = widening.market, widening.narrow
        start = Candidate(narrow, market.noise(narrow), level(measured))

        def measure(formats: Formats) -> float:
            advice = bare._replace(formats=widening.explained(formats))
            return level(check.measure(self._advised(advice)))

        if enough >= aim:
            best = Approach(market, start, len(measured.by_output), measure).to(aim)
            return Advice(
                f"and {_reached(best)} with these choices", widening.explained(best.formats)
            )
        few = widening.few(start.allowed(aim))
        share = 1 - market.noise(few) / (start.noise or 1)
        words = f"and the layers that get 8 bits held {share:.0%} of the error"
        return Advice(words if share else "and no layer stands out", widening.explained(few))

    def _by_budget(
        self, check: Check, bare: Advice, measured: Accuracy, aim: float, enough: float
    ) -> Advice:
        surveyed = self._surveys((), partial(self._survey, check, measured))
        plain = surveyed.modelled()
        start = Candidate(surveyed.formats, plain.noise(surveyed.formats), level(measured))
        outputs, wide = len(measured.by_output), surveyed.plan.table.wide
        allowed = first_guess(start, aim, outputs)
        room = 0 if wide else _room(plain, allowed, measured)
        rounded = _worth_rounding(surveyed, plain, first_guess(start, aim + room, outputs))
        advice = partial(explained, surveyed, plain, rounded)

        def measure(formats: Formats) -> float:
            given = advice(formats)._replace(feeds=bare.feeds, statistics=bare.statistics)
            return level(check.measure(self._advised(given)))

        market = surveyed.modelled(rounded) if rounded else plain
        too_dear, price = self._limit(surveyed, market, plain.cost(start.formats))
        approach = Approach(market, start, outputs, measure)
        best = approach.to(aim + room, enough + room, too_dear, thrift=not wide)
        summary = f"and {_reached(best)} with these choices"
        if best.level < aim:
            more = "more" if wide and best.level >= enough else f"{aim:g} dB"
            summary += f"; {more} " + (
                "is out of reach" if best.formats == market.exact else f"would {price}"
            )
        return advice(best.formats)._replace(summary=summary)

    def _limit(self, surveyed: Survey, market: Market, usual: float) -> tuple[Limit, str]:
        """Return what tells that an aim is too dear, and that in words."""
        if surveyed.plan.table.wide:
            words = "take 16 bits for over half of the activations"
            return lambda formats: surveyed.widened(formats) > 1 / 2, words
        dear, share = _DEAR_ANSWER if self._answers else _DEAR
        most = usual * dear + _TRIFLING_NS / surveyed.times.whole
        return lambda formats: market.cost(formats) > most, f"cost over {share} of the speed"

    @property
    def _answers(self) -> bool:
        decoder = self.conditions.rollout.decoder
        return decoder is not None and decoder.has_encoder

    @property
    def _narrow(self) -> bool:
        return bool(self.recipe["formats"].default == "w4")

    def _advised(self, advice: Advice) -> Numbers:
        return self._numbers(self.recipe.enable(ProtectSensitive.name), advice)

    def _numbers(self, recipe: Recipe, advice: Advice | None = None) -> Numbers:
        passes = recipe.enabled(lambda *_: advice or Advice())
        records = self.pipeline.run(passes, targets.find(recipe.target).table)
        return self.pipeline.numbers(records[-1].after)

    @cached_property
    def _plain(self) -> Numbers:
        return self._numbers(self.recipe)

    def _survey(self, check: Check, measured: Accuracy) -> Survey:
        recipes = (all_in(self.recipe, n) for n in for_tokens(self._plain.plan))
        return survey(
            self._plain,
            list(map(self._numbers, recipes)),
            check.baseline.graph,
            check.baseline.evaluator,
            measured,
            passes=check.passes,
        )


def _written(accuracy: Accuracy) -> str:
    nats = "" if accuracy.divergence is None else f" (a divergence of {accuracy.divergence:.2g})"
    return f"{level(accuracy):.1f} dB{nats}"


def _reached(best: Candidate) -> str:
    return f"at {best.level:.1f} dB" if math.isfinite(best.level) else "exact"


def _wide_room(check: Check) -> float:
    return _WIDE_ROOMS[any(each.probabilities for each in check.baseline.closeness.outputs)]


def _room(market: Market, allowed: float, measured: Accuracy) -> float:
    """Return the dB to ask for beyond the aim.

    The SQNR of probabilities turns on the few that are near ½, which a check may well lack. Where
    integers gain little anyway, room for those costs little.
    """
    if not any(each.output.probabilities for each in measured.by_output):
        return 0
    unpaired: Formats = {
        node: "w8" if "w8" in own else "float" for node, own in market.offers.items()
    }
    cost = market.cost(market.within(allowed))
    if market.cost(unpaired) > _LITTLE_GAIN * cost:
        return 0
    costs = {room: market.cost(market.within(allowed * 10 ** (-room / 10))) for room in _ROOMS}
    return max((room for room in _ROOMS if costs[room] < _MOST_FOR_ROOM * cost), default=0)


def _worth_rounding(surveyed: Survey, plain: Market, allowed: float) -> list[str]:
    """With `wide` kernels, no format takes a weight's noise away, so nothing else can."""
    plan = surveyed.plan
    if surveyed.weights_share < _LEAST_WEIGHTS and not plan.table.wide:
        return []
    names = [
        name
        for name, noise in surveyed.weights.items()
        if max(noise.values()) > _LEAST_NOISE * allowed
        and (layer := Layer.of(plan.graph, plan.graph.by_name[name]))
        and not (unmeasurable(layer) or unsuited(plan, layer))
    ]
    if plan.table.wide:
        return names
    markets = plain, surveyed.modelled(names)
    without, with_it = (market.cost(market.within(allowed)) for market in markets)
    return names if with_it < (1 - _LEAST_SAVING) * without else []
