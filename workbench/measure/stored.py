"""A file as it is, with no plan: measured against a baseline, and along the network."""

import pandas as pd

from workbench.graph.graph import Graph
from workbench.importing.ends import with_float_ends
from workbench.measure.baseline import Baseline
from workbench.measure.kernels import file_kernel_table
from workbench.measure.measurement import Measurement
from workbench.measure.parting import Parting
from workbench.memo import cached_property
from workbench.targets.base import Target


class Stored(Measurement):
    """Any model with the interface of the baseline's, or with codes in place of its floats."""

    def __init__(self, file: Graph, baseline: Baseline, target: Target, notes: list[str]) -> None:
        super().__init__(baseline, target, notes)
        self._file, self._graph = file, with_float_ends(file, baseline.graph)

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def file(self) -> Graph:
        return self._file

    @cached_property
    def kernels(self) -> pd.DataFrame:
        """What the runtime really ran of the file: `node`, `kernel`, `integer`, `ms`."""
        return file_kernel_table(self._profile(), self.file)

    @property
    def layers(self) -> pd.DataFrame:
        """The original's tensors that the file has too, with their errors there."""
        return self.parting.table

    def sample_layers(self, sample: int) -> pd.DataFrame:
        """Return `layers` for one sample, by its number among all of them."""
        return self.parting.on(self.baseline.samples.only(sample)).table

    @cached_property
    def parting(self) -> Parting:
        return Parting(self.baseline.graph, self.graph, self.baseline.samples)
