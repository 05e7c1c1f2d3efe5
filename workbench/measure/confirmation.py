"""A file in its target's own back end, against the same file computed as it is written."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.errors import WorkbenchError
from workbench.graph.graph import Graph
from workbench.measure.accuracy import LEAST_SAMPLES, Accuracy, Estimate, written
from workbench.measure.baseline import Baseline, reference
from workbench.measure.comparison import Comparison
from workbench.measure.ends import like
from workbench.measure.outputs.figures import SQNR
from workbench.measure.verdict import Flaw, harms
from workbench.runtime.noise import with_fixed_noise
from workbench.runtime.session import cores
from workbench.targets.base import Target

#: Unless a number is asked for, it ends with its first few samples if they take this many seconds.
_PATIENCE = 40.0
#: In dB: what rounding in another order can cost on a few samples, and where no loss matters.
_CHANCE, _SOUND = 3.0, 35.0


@dataclass(frozen=True)
class Confirmation:
    """Two accuracies on the same few samples, or why the back end gave none."""

    #: The target's title.
    runtime: str
    simulated: Accuracy
    measured: Accuracy | None
    failure: str = ""

    @property
    def parts(self) -> bool:
        """Whether the back end fails, or is worse than the simulation by more than chance."""
        if self.measured is None:
            return True
        change = Comparison(self.simulated, self.measured)
        alike = change.sqnr_delta > -_CHANCE or change.sqnr_interval[1] >= 0
        return not alike and not self.measured.worst_sqnr >= _SOUND

    def flaws(self) -> Iterator[Flaw]:
        """Yield what the back end holds against the file, and the simulation does not."""
        if self.measured is None:
            yield Flaw("damaged", self.failure)
        elif self.parts and (found := [each.status for each in harms(self.measured)]):
            words = f"It is worse in {self.runtime}'s own back end: {self}."
            yield Flaw("damaged" if "damaged" in found else "doubtful", words)

    def __str__(self) -> str:
        if self.measured is None:
            return self.failure
        sqnr = Estimate(self.measured.worst_sqnr, *self.measured.sqnr_interval)
        few = ", which are too few to tell" * (self.measured.samples < LEAST_SAMPLES)
        return (
            f"{written(SQNR, sqnr)} on {self.measured.samples} samples{few}, where the simulation "
            f"gives {self.simulated.worst_sqnr:.1f} dB"
        )


def confirm(
    baseline: Baseline, target: Target, file: Graph, samples: int | None = None
) -> Confirmation | None:
    """Measure a file on a few samples, or so many, unless the target has no back end here."""
    if (backend := target.backend(with_fixed_noise(file))) is None:
        return None
    evaluator = baseline.evaluator.draw(samples or LEAST_SAMPLES)
    scoring, run, start = baseline.closeness, like(baseline.graph, backend, file), time.monotonic()
    measured, failure = None, ""
    try:
        for measured in evaluator.stages(run, scoring, first=cores()):  # noqa: B007
            if samples is None and time.monotonic() - start > _PATIENCE:
                break
    except WorkbenchError as error:
        measured, failure = None, str(error)
    as_written = like(baseline.graph, reference(file, optimize=False), file)
    stages = evaluator.stages(as_written, scoring, simulated=True, first=cores())
    simulated = next(each for each in stages if not measured or each.samples == measured.samples)
    return Confirmation(target.title, simulated, measured, failure)
