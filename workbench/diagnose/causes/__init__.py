"""The detectors. Each looks for evidence in an experiment, and yields suspects."""

from collections.abc import Callable, Iterable

from workbench.diagnose.causes import (
    activations,
    branches,
    data,
    foreign,
    mismatch,
    saturation,
    slower,
    speed,
    weights,
)
from workbench.diagnose.experiment import Experiment
from workbench.diagnose.suspect import Suspect

Detector = Callable[[Experiment], Iterable[Suspect]]

#: Those that look at the pairs of a file, and need to know nothing of how it was calibrated.
OF_PAIRS: tuple[Detector, ...] = (
    activations.ill_fitting_ranges,
    weights.per_tensor_weights,
    saturation.saturation,
    mismatch.runtime_mismatch,
    speed.float_fallback,
    speed.requantizing,
    slower.slower_in_integers,
)
#: Findings of equal weight come in this order.
DETECTORS = (foreign.foreign_layers, *OF_PAIRS, data.unfit_calibration, branches.branch_not_taken)
