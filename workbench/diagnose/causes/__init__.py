"""The detectors. Each looks for evidence in an experiment, and yields suspects."""

from collections.abc import Callable, Iterable

from workbench.diagnose.causes import (
    activations,
    branches,
    data,
    foreign,
    lengths,
    mismatch,
    saturation,
    slower,
    speed,
    weights,
)
from workbench.diagnose.experiment import Experiment
from workbench.diagnose.suspect import Suspect

Detector = Callable[[Experiment], Iterable[Suspect]]

#: What each looks for. Findings of equal weight come in this order.
CAUSES_OF: dict[Detector, tuple[str, ...]] = {
    foreign.foreign_layers: (),
    activations.ill_fitting_ranges: activations.CAUSES,
    weights.per_tensor_weights: ("per_tensor_weights",),
    lengths.changed_lengths: ("changed_lengths",),
    saturation.saturation: ("saturation",),
    mismatch.runtime_mismatch: ("runtime_mismatch",),
    speed.float_fallback: ("float_fallback",),
    speed.requantizing: ("requantizing",),
    slower.slower_in_integers: ("slower_in_integers",),
    data.unfit_calibration: ("little_data", "unlike_data"),
    branches.branch_not_taken: ("branch_not_taken",),
}
DETECTORS = tuple(CAUSES_OF)
#: Those that look at the pairs of a file, and need to know nothing of how it was calibrated.
OF_PAIRS = tuple(
    each
    for each in DETECTORS
    if each not in (foreign.foreign_layers, data.unfit_calibration, branches.branch_not_taken)
)
