"""Five ways in which one step fails a tensor. Each tensor is put down to the first that fits."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from workbench.diagnose.causes.data import odd_feed
from workbench.diagnose.causes.mixed import mixed_ranges
from workbench.diagnose.causes.signs import clipping, outliers, quantized_mask, uneven_channels
from workbench.diagnose.experiment import Experiment
from workbench.diagnose.remedies import Remedy, defaults, enabling, in_float
from workbench.diagnose.suspect import MEDIUM, Suspect
from workbench.diagnose.tensors import QuantizedTensor, Sign, quantized_tensors
from workbench.diagnose.weighing import DAMAGED, SOUND
from workbench.graph.patterns import source

#: A last resort keeps the nodes of at most this many tensors float.
_WORST = 6

_RANGE_OPTIONS = ("method", "percentile", "tensors", "methods")


class _Cause(NamedTuple):
    test: Callable[[QuantizedTensor], Sign | None]
    remedies: Sequence[Remedy]


def _ranges(advice: str, **options: object) -> Remedy:
    return enabling(advice, "activation_ranges", tensors=(), methods={}, **options)


def _wherever_it_helps(name: str) -> Remedy:
    return enabling(f"Let {name} act wherever it predicts a gain.", name, min_gain=0)


def _without_factors(remedy: Remedy) -> Remedy:
    return Remedy(
        lambda recipe: remedy.change(recipe).disable("equalize", "smooth"),
        f"{remedy.advice} Rescale no channels, since the outliers mislead that too.",
    )


_CLIPPING_MORE = (
    *(
        _ranges(f"Keep {share}% of the values.", method="percentile", percentile=share)
        for share in (99.99, 99.9, 99.7)
    ),
    _ranges("Take the mean of each feed's extremes as the range.", method="average"),
    _ranges("Clip where the divergence is least.", method="entropy"),
)

_CAUSES = (
    _Cause(
        quantized_mask,
        [
            Remedy(
                lambda recipe: recipe.disable("every_op_qdq").enable(
                    "compute_qdq", weightless=False
                ),
                "Leave the attention scores float, and quantize only the products with weights.",
            )
        ],
    ),
    _Cause(
        mixed_ranges,
        [
            defaults(
                "Share a scale only between like ranges, even out the rest, and keep a mixed "
                "output float.",
                *("concat_scales", "equalize", "protect_outputs"),
            ),
            _wherever_it_helps("equalize"),
        ],
    ),
    _Cause(
        clipping,
        [
            defaults("Choose ranges by the default method.", activation_ranges=_RANGE_OPTIONS),
            _ranges("Keep every value that calibration saw.", method="minmax"),
            defaults(
                "Choose ranges by the default method, and even out the channels that widen them.",
                *("equalize", "smooth"),
                activation_ranges=_RANGE_OPTIONS,
            ),
        ],
    ),
    _Cause(
        outliers,
        [
            defaults(
                "Move outlier channels into the weights, and choose ranges by the default method.",
                "smooth",
                activation_ranges=_RANGE_OPTIONS,
            ),
            defaults("Move outlier channels into the weights.", "smooth", "equalize"),
            *_CLIPPING_MORE,
            *map(_without_factors, _CLIPPING_MORE),
        ],
    ),
    _Cause(
        uneven_channels,
        [
            defaults("Even out the channels; the weights absorb the factors.", "equalize"),
            defaults("Even out the channels, also where that takes a Mul.", "equalize", "smooth"),
            _wherever_it_helps("equalize"),
        ],
    ),
)
CAUSES = tuple(cause.test.__name__ for cause in _CAUSES)


def ill_fitting_ranges(experiment: Experiment) -> Iterator[Suspect]:
    """Yield a suspect for each cause that some tensors show."""
    left, spiked = list(quantized_tensors(experiment).values()), odd_feed(experiment)
    for cause in _CAUSES:
        with np.errstate(all="ignore"):
            signs = {tensor: sign for tensor in left if (sign := cause.test(tensor))}
        left = [tensor for tensor in left if tensor not in signs]
        if signs and (spiked or _is_worth_measuring(experiment, cause, signs.values())):
            yield _suspect(experiment, cause, signs)
        elif cause.test is outliers and spiked and _was_protected(experiment):
            evidence = f"{spiked.strip()} protect_sensitive gave up speed to allow for it."
            advice = "Check that feed, and calibrate without it."
            yield Suspect("outliers", "data", [], evidence, advice=advice, least_weight=MEDIUM)


def _is_worth_measuring(experiment: Experiment, cause: _Cause, signs: Iterable[Sign]) -> bool:
    """Most models show some sign. In a sound one it is a cause only if a default has been left."""
    recipe = experiment.result.recipe
    left = any(remedy.usual and remedy.change(recipe) != recipe for remedy in cause.remedies)
    hidden = cause.test is quantized_mask or any(sign.least_weight for sign in signs)
    return not experiment.sound or left or hidden


def _was_protected(experiment: Experiment) -> bool:
    records = (each for each in experiment.result.records if each.by.name == "protect_sensitive")
    return any(each.after.forms != each.before.forms for each in records)


def _suspect(
    experiment: Experiment, cause: _Cause, signs: Mapping[QuantizedTensor, Sign]
) -> Suspect:
    graph, ranked = experiment.graph, sorted(signs, key=lambda tensor: -signs[tensor].strength)
    tensors = {tensor.name for tensor in ranked}
    evidence = signs[ranked[0]].words + "."
    if len(ranked) > 1:
        evidence += f" That is the worst of {len(ranked)} tensors."
    if experiment.imported or not DAMAGED <= experiment.baseline.worst_sqnr < SOUND:
        edges = [edge for edge in experiment.plan.quantizers if edge.tensor in tensors]
        alone = experiment.alone(edges + [edge for tensor in ranked for edge in tensor.constants])
        if np.isfinite(alone):
            evidence += f" With nothing else quantized, the output would have {alone:.1f} dB."
    else:  # the errors are small enough for the budget to hold, and that takes no run
        share = max(experiment.share(tensors), 1e-9)
        alone = experiment.baseline.worst_sqnr - 10 * np.log10(share)
        evidence += f" By the error budget, that is {share:.0%} of the error."
    least_weight = max(sign.least_weight for sign in signs.values())
    if least_weight:
        evidence += " SQNR hardly shows the harm, since the wide part outweighs the narrow one."
    odd = odd_feed(experiment) if cause.test is outliers else ""

    touching = [
        node.name
        for tensor in ranked[:_WORST]
        for node in (source(graph, tensor.name), *graph.readers(tensor.name))
        if node
    ]
    return Suspect(
        cause.test.__name__,
        "accuracy",
        list(dict.fromkeys(signs[tensor].node or tensor.node for tensor in ranked)),
        evidence + odd,
        [*cause.remedies, in_float(list(dict.fromkeys(touching)), last_resort=True)],
        advice="Keep these nodes float.",
        alone=alone,
        least_weight=least_weight,
        in_data=bool(odd),
    )
