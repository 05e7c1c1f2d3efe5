"""How much an error counts in each output, by its kind.

| Where | An error counts |
| --- | --- |
| a sound | by how it changes the log spectrum, which a shift of phase does not, and its pauses |
| a language model's scores | by the divergence that it causes |
| scores beside boxes | against the size of its own kind of values |
| a decision, such as an ArgMax | in the scores that it was made from |
| any other | against the whole output over all the feeds, as in an SQNR. A mask is no signal |
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from workbench.graph.graph import Array, Graph
from workbench.measure.outputs.figures import DIVERGENCE, SPECTRAL, as_noise
from workbench.measure.outputs.kinds import Example
from workbench.measure.outputs.masks import masked
from workbench.measure.outputs.output import Output
from workbench.measure.outputs.sound import PAUSE_NOISE, LogSpectrum, pauses
from workbench.measure.outputs.tokens import log_shares
from workbench.runtime.trace import Trace, Value


class Weights(Protocol):
    """A linear map of one output's errors, whose squares add up to its noise over its signal."""

    @property
    def shape(self) -> tuple[int, ...]:
        """That of a weighed error."""

    def weigh(self, error: Array) -> Array: ...

    def transposed(self, probe: Array) -> Array: ...


class _EachValue(NamedTuple):
    weights: Array

    @staticmethod
    def against(values: Array, energy: Array) -> "_EachValue":
        counted = ~masked(values) & np.isfinite(values) & (energy > 0)
        weights = np.where(counted, np.where(counted, energy, 1) ** -0.5, 0)
        return _EachValue(weights.astype(np.float32))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.weights.shape

    def weigh(self, error: Array) -> Array:
        return np.where(self.weights > 0, self.weights * error, 0)

    def transposed(self, probe: Array) -> Array:
        return np.asarray(self.weights * probe)


class _Divergence(NamedTuple):
    """To second order, an error `e` in scores has the divergence `Σ p (e − Σ p e)² / 2`."""

    #: The square roots of the probabilities, and how much each position counts.
    roots: Array
    weights: Array

    @staticmethod
    def of(output: Output, scores: Array, trace: Trace, positions: float) -> "_Divergence":
        roots = log_shares(scores, False)
        roots /= 2
        scale = np.float32(as_noise(DIVERGENCE, 0.5 / positions))
        weights = scale * _real(output, scores, {n: v.array for n, v in trace.values.items()})
        return _Divergence(np.exp(roots, out=roots), weights[..., None])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.roots.shape

    def weigh(self, error: Array) -> Array:
        return self._centred(self.roots * error)

    def transposed(self, probe: Array) -> Array:
        return np.asarray(self.roots * self._centred(probe))

    def _centred(self, values: Array) -> Array:
        along = np.einsum("...v,...v->...", self.roots, values)[..., None]
        return np.asarray((values - self.roots * along) * self.weights)


class Weighing:
    """Gives the weights for the outputs of a run. `counts` say how much each example counts."""

    def __init__(self, outputs: Sequence[Output], examples: Sequence[Example], counts: Array):
        self._energies = {
            output: np.average([_energies(output, each) for each in examples], 0, counts)
            for output in outputs
        }

    def __call__(self, trace: Trace) -> Iterator[tuple[Value, Weights]]:
        for output, (whole, narrow) in self._energies.items():
            value = trace.outputs[output.name]
            if value.array.dtype.kind != "f":
                scores = trace.values[_scores_of(trace.graph, output.name)]
                if scores.array is not None:
                    yield scores, _EachValue.against(scores.array, _squares(scores.array).sum())
            elif _holds_logits(output, value.array):
                yield value, _Divergence.of(output, value.array, trace, whole)
            elif output.kind == "sound" and value.array.size:
                yield value, LogSpectrum(value.array, as_noise(SPECTRAL, 1))
                quiet, power = pauses(value.array)
                energy = quiet * (power * quiet.sum() / PAUSE_NOISE)
                yield value, _EachValue.against(value.array, energy)
            else:
                energy = whole + (narrow - whole) * _narrow(output, value.array)
                yield value, _EachValue.against(value.array, energy)


def _holds_logits(output: Output, values: Array) -> bool:
    last = values.ndim == 3 and (output.batch_axis, output.axis) == (0, 2)
    return output.kind == "tokens" and last and not output.probabilities and not output.discrete


def _real(output: Output, scores: Array, feed: Mapping[str, Array]) -> Array:
    mask = feed.get(output.padding or "")
    aligned = mask is not None and mask.shape == scores.shape[:2]
    return np.asarray(mask != 0) if aligned else np.ones(scores.shape[:2], bool)


def _squares(values: Array) -> Array:
    return np.square(np.where(masked(values) | ~np.isfinite(values), 0, values), dtype=np.float64)


def _narrow(output: Output, values: Array) -> Array:
    """Tell which places hold values far smaller than the rest."""
    narrow = np.zeros(values.shape, bool)
    if output.narrow:
        axis, places = output.narrow
        rows = np.moveaxis(output.by_sample(narrow), axis, 0)
        rows[places[places < len(rows)]] = True
    return narrow


def _energies(output: Output, example: Example) -> tuple[float, float]:
    """For logits, the number of positions."""
    if _holds_logits(output, values := example.outputs[output.name]):
        return float(_real(output, values, example.feed).sum()), 0
    squares = _squares(values)
    return squares.sum(), squares[_narrow(output, values)].sum()


def _scores_of(graph: Graph, tensor: str) -> str:
    """Return the last activation that some whole numbers were computed from, or ""."""
    while tensor not in graph.activations and (node := graph.producer(tensor)):
        given = (t for t in node.inputs if t in graph.varying)
        tensor = max(given, key=lambda t: graph.position.get(t, -1), default="")
    return tensor if tensor in graph.activations else ""
