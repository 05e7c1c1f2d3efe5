"""How much an error counts in each value of the outputs, by their kinds."""

from collections.abc import Iterator, Sequence

import numpy as np

from workbench.graph.graph import Array, Graph
from workbench.measure.outputs.kinds import Example
from workbench.measure.outputs.masks import masked
from workbench.measure.outputs.output import Output
from workbench.runtime.trace import Trace, Value

#: A sound is heard in frames this long. One that is quieter than this share of the mean is silent.
_FRAME, _SILENT = 512, 1e-3


class Weighing:
    """With these weights, an output's squared errors add up to its noise over its signal.

    | Where | An error counts against |
    | --- | --- |
    | a sound | the loudness of its own frame, since noise is heard in the pauses |
    | scores beside boxes | the size of its own kind of values |
    | a decision, such as an ArgMax | the scores that it was made from |
    | any other | the whole output over all the feeds, as in an SQNR. A mask is no signal |
    """

    def __init__(self, outputs: Sequence[Output], examples: Sequence[Example]) -> None:
        self._outputs = outputs
        self._energies = {
            output: np.mean([_energies(output, each.outputs[output.name]) for each in examples], 0)
            for output in outputs
        }

    def __call__(self, trace: Trace) -> Iterator[tuple[Value, Array]]:
        for output in self._outputs:
            value = trace.outputs[output.name]
            if value.array.dtype.kind != "f":
                scores = trace.values.get(_scores_of(trace.graph, output.name))
                if scores and scores.array is not None:
                    yield scores, _weights(scores.array, np.square(_signal(scores.array)).sum())
            elif output.kind == "sound":
                yield value, _weights(value.array, _loudness(value.array))
            else:
                whole, narrow = self._energies[output]
                yield (
                    value,
                    _weights(value.array, np.where(_narrow(output, value.array), narrow, whole)),
                )


def _signal(values: Array) -> Array:
    return np.where(masked(values) | ~np.isfinite(values), 0, values).astype(np.float64)


def _weights(values: Array, energy: Array) -> Array:
    counted = ~masked(values) & np.isfinite(values) & (energy > 0)
    return np.where(counted, np.where(counted, energy, 1) ** -0.5, 0).astype(np.float32)


def _narrow(output: Output, values: Array) -> Array:
    """Tell which places hold values far smaller than the rest."""
    narrow = np.zeros(values.shape, bool)
    if output.narrow:
        axis, places = output.narrow
        rows = np.moveaxis(output.by_sample(narrow), axis, 0)
        rows[places[places < len(rows)]] = True
    return narrow


def _energies(output: Output, values: Array) -> tuple[float, float]:
    squares = np.square(_signal(values))
    return squares.sum(), squares[_narrow(output, values)].sum()


def _loudness(wave: Array) -> Array:
    """Return the energy that a sound would have, were it all as loud as at each place."""
    squares = np.square(_signal(wave)).ravel()
    frames = np.arange(wave.size) // _FRAME
    power = np.bincount(frames, squares) / np.bincount(frames)
    return np.asarray(power[frames] * wave.size + _SILENT * squares.sum()).reshape(wave.shape)


def _scores_of(graph: Graph, tensor: str) -> str:
    """Return the last activation that some whole numbers were computed from, or ""."""
    while tensor not in graph.activations and (node := graph.producer(tensor)):
        given = (t for t in node.inputs if t in graph.varying)
        tensor = max(given, key=lambda t: graph.position.get(t, -1), default="")
    return tensor if tensor in graph.activations else ""
