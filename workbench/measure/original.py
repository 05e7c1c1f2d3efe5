"""A user's model as the measure of all that is made from it.

Loading and preparing must not change what a model computes. Each prepared graph is run on a feed,
and held against what the user's own file gave.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np
import onnx
from google.protobuf.message import EncodeError

from workbench.errors import WorkbenchError
from workbench.graph.builder import edited
from workbench.graph.graph import Graph
from workbench.graph.operators import SELECTIONS
from workbench.io import paddle
from workbench.io.downgrade import downgrade
from workbench.io.load import ModelFile
from workbench.measure.baseline import reference
from workbench.measure.ends import typed
from workbench.measure.intervals import decibels
from workbench.measure.outputs.kinds import is_numeric
from workbench.measure.outputs.masks import without_masks
from workbench.runtime import noise
from workbench.runtime.session import Provider, Session, cores
from workbench.samples import Samples

Outputs = Mapping[str, Any]

#: A change shows on every feed. A tie that falls the other way does not, so a few are tried.
_FEEDS = 3
#: In dB, what is left of the same computation: in float32, in float16, and with rounding to codes
#: in two runtimes, where each value that falls on the other side of a half moves many more.
_FLOAT32, _FLOAT16, _CODES = 40, 20, 10
_RAISING, _WRITING = "Raising its opset", "Writing it in its own opset"


class Checkpoint(NamedTuple):
    """A graph, what made it from the one before, and whether the two must compute the same."""

    graph: Graph
    cause: str
    exact: bool = True


class Original:
    """A model's file, with the outputs that it gave when it was opened."""

    def __init__(
        self, file: ModelFile, given: object, samples: Samples | None, providers: Sequence[Provider]
    ) -> None:
        self.file, self._providers = file, providers
        self._feeds = [typed(feed, file.graph) for feed in samples[:_FEEDS]] if samples else []
        self._checked = WeakSet[Graph]()
        self._expected: Outputs | None = None
        half = any(array.dtype == np.float16 for array in file.graph.constants.values())
        self._least = _FLOAT16 if half else _FLOAT32
        #: The graph to measure: as the file has it, unless only the loaded one can be run.
        self.graph = file.graph
        if noise.has_noise(file.graph) and file.graph.opset < noise.LEAST_OPSET:
            self.graph = file.normalized
        if self._feeds:
            self._open(given)

    def _open(self, given: object) -> None:
        if given is not self.file:  # or else it was opened before, and may have changed since
            if self.file.path and paddle.is_paddle(self.file.path):
                self._check_paddle()
            else:
                self._expected = self._run_as_given(given)
        if self._expected is None:
            self._expected = next(iter(self._run(self.graph, 1)), None)
        if self._expected is None:
            self.graph = self.file.normalized

    def _run_as_given(self, given: object) -> Outputs | None:
        """Let ONNX Runtime read the model itself, unless it draws noise or needs mending."""
        if noise.has_noise(self.graph):
            return None
        with suppress(WorkbenchError, EncodeError):
            own = (
                given.SerializeToString() if isinstance(given, onnx.ModelProto) else self.file.path
            )
            if own:
                libraries = self.graph.libraries
                run = Session(
                    own,
                    threads=cores(),
                    providers=self._providers,
                    optimize=False,
                    libraries=libraries,
                )
                return run(self._feeds[0])
        return None

    def _check_paddle(self) -> None:
        assert self.file.path is not None
        try:
            expected = paddle.run(self.file.path, self._feeds)
        except WorkbenchError:  # not every operator that converts has a kernel for the CPU
            return
        least = _CODES if self.graph.quantized else _FLOAT32
        named = [dict(zip(self.graph.outputs, values, strict=True)) for values in expected]
        if (actual := self._run(self.graph)) and not self._agree(named, actual, least):
            raise _changed("Converting it from Paddle", "Convert it with paddle2onnx yourself.")

    def check(self, checkpoints: Sequence[Checkpoint] = ()) -> None:
        """Refuse a model that loading, or any of these later checkpoints, has changed."""
        checkpoints = [
            Checkpoint(self.graph, "Reading it"),
            Checkpoint(self.file.normalized, _RAISING),
            *checkpoints,
        ]
        last = checkpoints[-1].graph
        if self._expected is None or last in self._checked:
            return
        written = edited(*downgrade(last)).finish().pruned()
        if not self._agree([self._expected], self._run(written, 1)):
            if not self._agree([self._expected], self._run(self.graph, 1)):
                raise _changed("Reading it", "Pass it through onnx.inliner or an optimizer first.")
            for before, after in pairwise([*checkpoints, Checkpoint(written, _WRITING)]):
                if after.exact and after.graph is not before.graph:
                    self._check_change(before.graph, after)
        self._checked.add(last)

    def _check_change(self, before: Graph, after: Checkpoint) -> None:
        if (expected := self._run(before)) and not self._agree(expected, self._run(after.graph)):
            if after.cause in (_RAISING, _WRITING):
                raise _changed(after.cause, "Export it with opset 21, in float32.")
            raise _changed(f"The pass {after.cause}", "Switch that pass off.")

    def _run(self, graph: Graph, count: int = _FEEDS) -> list[Outputs]:
        """Return the outputs for the first feeds, or none if the graph does not run."""
        try:
            return list(map(reference(graph, self._providers, False, cores()), self._feeds[:count]))
        except WorkbenchError:
            return []

    def _agree(
        self, expected: Sequence[Outputs], actual: Sequence[Outputs], least: float = 0
    ) -> bool:
        least, selects = least or self._least, any(n.op in SELECTIONS for n in self.graph.nodes)
        if selects and least < _FLOAT32:  # coarse rounding changes which rows there are
            return bool(actual)
        pairs = zip(expected, actual, strict=False)
        return any(_closeness(wanted, got, selects) >= least for wanted, got in pairs)


def _closeness(expected: Outputs, actual: Outputs, unordered: bool) -> float:
    """Return the worst SQNR: of the float outputs, if there are any, since decisions can flip."""
    names = [name for name, value in expected.items() if is_numeric(value)]
    ratios = []
    for name in [name for name in names if expected[name].dtype.kind == "f"] or names:
        wanted, got = (np.asarray(side[name], np.float64) for side in (expected, actual))
        if wanted.squeeze().shape != got.squeeze().shape:
            return -np.inf
        wanted, got = (np.sort(each, None) if unordered else each.ravel() for each in (wanted, got))
        wanted, got = without_masks(wanted, got)
        # An output that is all but zero holds nothing but rounding errors.
        signal = max(float(wanted @ wanted), 1e-6 * wanted.size)
        ratios.append(float(decibels(signal, np.square(got - wanted).sum())))
    return min(ratios, default=np.inf)


def _changed(cause: str, advice: str) -> WorkbenchError:
    return WorkbenchError(
        f"{cause} changes what the model computes, so its outputs are no longer those of your own "
        f"file. That is a fault of the workbench. {advice}"
    )
