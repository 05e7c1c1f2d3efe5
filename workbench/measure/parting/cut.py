"""Measuring a tensor's own error, by giving the nodes that make it the original's values."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from onnx import helper

from workbench.graph.graph import Array, Graph
from workbench.measure.ends import typed
from workbench.measure.intervals import decibels
from workbench.measure.outputs.masks import without_masks
from workbench.runtime.session import Session
from workbench.samples import Feed

#: For each tensor, its values: one array or, inside a loop, one for each trip.
Values = Mapping[str, Sequence[Array]]

#: About this many values of a tensor are looked at.
_VALUES = 2**13


class Twin(NamedTuple):
    """The other graph's tensor that holds one of the original's, times a factor by channel."""

    tensor: str
    factor: Array | float = 1.0


class Cut:
    """A graph in which the readers of each twin, but those `uncut`, get the original's values."""

    def __init__(
        self, graph: Graph, twins: Mapping[str, Twin], uncut: Collection[str] = ()
    ) -> None:
        self._graph, self._twins, names = graph, twins, graph.names()
        given = {twin.tensor: names.fresh("given") for t, twin in twins.items() if t not in uncut}
        nodes = (replace(n, inputs=tuple(given.get(t, t) for t in n.inputs)) for n in graph.nodes)
        cut = with_inputs(replace(graph, nodes=tuple(nodes)), given)
        outputs = [twin.tensor for twin in twins.values()]
        self._given = given
        self._session = Session(cut.with_outputs(outputs), optimize=False) if twins else None

    def __call__(self, feed: Feed, exact: Values) -> Values:
        """Return what the graph makes of each of the original's tensors."""
        inputs = typed(feed, self._graph)
        for tensor, (twin, factor) in self._twins.items():
            if twin in self._given:
                with np.errstate(over="ignore"):  # a mask in float16
                    values = np.asarray(exact[tensor][0] * factor, self._graph.numpy_dtype(twin))
                inputs[self._given[twin]] = values
        made = self._session(inputs) if self._session else {}
        return {tensor: [made[twin] / factor] for tensor, (twin, factor) in self._twins.items()}


def with_inputs(graph: Graph, like: Mapping[str, str]) -> Graph:
    """Add inputs of any shape, each with the type of the tensor that it is listed under."""
    types = {name: helper.make_tensor_type_proto(graph.dtype(t), None) for t, name in like.items()}
    main = replace(graph.scopes[""], inputs=(*graph.inputs, *types))
    return replace(graph, scopes={**graph.scopes, "": main}, types={**graph.types, **types})


def glimpse(array: Array) -> Array:
    """Return some of the values: at the same places, for arrays of one size."""
    if array.size > _VALUES:
        array = array.ravel()[np.random.default_rng(0).integers(array.size, size=_VALUES)]
    return array.ravel().astype(np.float64)


def energies(exact: Iterable[Array], actual: Iterable[Array]) -> Array:
    """Return the signal and the noise, over the times that both were computed in one shape."""
    sums = np.zeros(2)
    for wanted, got in zip(exact, actual, strict=False):
        if wanted.shape == got.shape:
            with np.errstate(all="ignore"):
                wanted, got = without_masks(glimpse(wanted), glimpse(got))
                sums += wanted @ wanted, np.square(got - wanted).sum()
    return sums


def sqnr(sums: Array) -> float:
    return float(decibels(*sums))
