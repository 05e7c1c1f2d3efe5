"""What every target is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import onnx

from workbench.calibration.statistics import Statistics
from workbench.errors import WorkbenchError
from workbench.graph.graph import Array, Graph
from workbench.lowering.emitter import emit
from workbench.lowering.lowered import Lowered
from workbench.plan.kernels import KernelTable
from workbench.plan.numbers import Numbers
from workbench.plan.plan import Plan
from workbench.runtime.probe import Probe
from workbench.runtime.session import Session
from workbench.targets.exact_products import blocks_within_reach, exact_products
from workbench.targets.fences import float_fences

#: Runs a model on a feed, from any thread, and gives its outputs by name.
Runner = Callable[[Mapping[str, Array]], dict[str, Array]]
Feeds = Sequence[Mapping[str, Array]]


class KernelRun(NamedTuple):
    """Something that a runtime really runs, on behalf of a node of the graph."""

    node: str
    kernel: str
    integer: bool
    #: NaN if it ran on none of the feeds.
    ms: float
    #: Why it is not integer, or what it rounds unasked, where only the target can tell.
    reason: str = ""
    #: Which of the NPU's graphs it is in, from 1, or 0 if it runs on the CPU.
    piece: int = 0


class Target(ABC):
    """A runtime: its table of kernels, its legalizer, and how a model runs there."""

    name: ClassVar[str]
    table: ClassVar[KernelTable]
    #: Passes that are on by default, but not for this target.
    disabled: ClassVar[frozenset[str]] = frozenset()
    #: And those that are off by default, but on for it.
    enabled: ClassVar[frozenset[str]] = frozenset()
    #: Whether another runtime stands in for it. Accuracy is then labelled so, and nothing is timed.
    simulated: ClassVar[bool] = False
    #: What to try where it gives other results than a file states, if it has advice of its own.
    advice: ClassVar[str] = ""

    @property
    def title(self) -> str:
        return self.table.title

    def lower(self, numbers: Numbers) -> Lowered:
        """Write out a plan that was made with this target's table."""
        plan = numbers.plan
        lowered = emit(numbers, None if self.simulated else exact_products(plan))
        lowered = lowered.edited(blocks_within_reach(lowered.graph))
        return self.legalize(lowered, plan).in_own_opset(expand=not self.table.all_integer)

    def legalize(self, lowered: Lowered, plan: Plan) -> Lowered:
        """Rewrite a lowered graph, with the same values, so that it runs here as planned."""
        return lowered.edited(float_fences(plan))

    @abstractmethod
    def open(self, graph: Graph, threads: int = 1) -> Runner:
        """Load a model in the runtime."""

    @abstractmethod
    def kernels(self, graph: Graph, feeds: Feeds, threads: int) -> list[KernelRun]:
        """Run a model on any feeds, and return its kernels in order, with their mean times."""

    def kernels_without_float(self, graph: Graph) -> list[KernelRun]:
        """For an NPU, return the kernels on a chip that has no float arithmetic."""
        return []

    @property
    def emulated(self) -> bool:
        """Whether an NPU's compiler and emulator are here, to confirm what is simulated."""
        return False

    @property
    def lack(self) -> str | None:
        """What is missing here for the simulation to be confirmed, if something could be had."""
        return None

    def backend(self, graph: Graph) -> Runner | None:
        """Open a model in the target's own back end, if that is here. It may be a slow emulator."""
        return None if self.simulated else self.open(graph)

    def opens(self, original: Graph) -> Graph:
        """Return a user's float model with the least changes that let it be timed here."""
        return original

    def simulate(self, graph: Graph) -> Runner:
        """Open a model to choose by, so that a file is the same without the runtime installed."""
        return Session(graph, optimize=False)

    def probe(self, graph: Graph, tensors: Iterable[str]) -> Probe:
        """Open a model to see these tensors: by default, with every operator run as written."""
        return Probe(graph, tensors, optimize=False)

    def runtime_model(self, graph: Graph) -> onnx.ModelProto | None:
        """Return the graph that really runs, if the runtime gives it as ONNX."""
        return None

    def save_calibration_cache(
        self, plan: Plan, statistics: Statistics, cache: Path, model: Path
    ) -> None:
        """Write a plan's steps for a runtime that quantizes by itself, and their float model."""
        raise WorkbenchError(
            f'{self.title} has no calibration cache. That needs a recipe with target="tensorrt".'
        )
