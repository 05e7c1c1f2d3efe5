"""What a model must keep to be accepted: by `tune`, or by a build."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

from workbench.errors import WorkbenchError
from workbench.measure.accuracy import Accuracy
from workbench.measure.latency import Latency
from workbench.measure.measurement import Measurement
from workbench.measure.outputs.figures import Figure


@dataclass(frozen=True)
class Gates:
    """Limits on a model. Each is met only if its figure's whole 95% interval is within it."""

    max_drop: float | None = None
    min_sqnr: float | None = None
    min_speedup: float | None = None

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            if (value := getattr(self, name)) is None:
                continue
            if not isinstance(value, int | float | np.number) or not math.isfinite(value):
                raise WorkbenchError(f"Expected a number as {name}, not {value!r}.")
            if value < 0 and name != "min_sqnr":
                raise WorkbenchError(f"Expected a {name} of 0 or more, not {value}.")

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def __str__(self) -> str:
        forms = "a drop of at most {:g}", "at least {:g} dB", "a speed-up of at least {:g}×"
        limits = zip(forms, (self.max_drop, self.min_sqnr, self.min_speedup), strict=True)
        return " and ".join(form.format(limit) for form, limit in limits if limit is not None)

    def failures(self, model: Measurement) -> list[str]:
        """Say why a model is not accepted. Even with no gates, a float model at chance is not."""
        if not model.measurable:
            return ["No gate can be established without data."] * bool(self)
        accuracy = model.accuracy
        verdict = model.judge(accuracy)
        if verdict.status == "unknown" and (self or accuracy.chance is not None):
            return [f"Nothing can be established. {verdict.reasons[0]}"]
        missed = list(self.missed(accuracy, None if self.min_speedup is None else model.latency))
        if self and not missed and (confirmed := model.confirmation):
            missed += [flaw.reason for flaw in confirmed.flaws()]
            if confirmed.measured and not missed and self.min_sqnr is not None:
                under = confirmed.measured.sqnr_interval[1] < self.min_sqnr
                missed += [f"The back end gives {confirmed}, under {self.min_sqnr:g}."] * under
        return missed

    def missed(self, accuracy: Accuracy, latency: Latency | None = None) -> Iterator[str]:
        """Say which gates are missed, or cannot be established."""
        if self.max_drop is not None:
            if problem := no_drop_in(accuracy.figure):
                yield problem
            else:
                drop = accuracy.drop, *accuracy.drop_interval
                yield from _against(f"The drop in {accuracy.metric}", drop, self.max_drop, -1)
        if self.min_sqnr is not None:
            sqnr = accuracy.worst_sqnr, *accuracy.sqnr_interval
            yield from _against("The worst output's SQNR", sqnr, self.min_sqnr, 1)
        if self.min_speedup is not None and latency is None:
            yield "No speed-up can be established, since the target is only simulated."
        elif self.min_speedup is not None and latency:
            speedup = latency.speedup, *latency.interval
            yield from _against("The speed-up", speedup, self.min_speedup, 1)


def no_drop_in(figure: Figure) -> str | None:
    """Say why a metric has no drop to limit, if it has none."""
    if figure.exact != math.inf:
        return None
    return (
        f"No drop can be established: the outputs are measured by {figure.name}, against the float "
        "model's. Set a least SQNR, or give labels or a metric."
    )


def _against(name: str, figures: tuple[float, ...], limit: float, sign: int) -> Iterator[str]:
    value, low, high = figures
    clear = [sign * (each - limit) >= -1e-12 for each in figures]
    if not all(clear):
        words = f"{name} is {value:.4g} ({low:.4g} to {high:.4g})"
        side = "under" if sign > 0 else "over"
        if clear[0]:
            yield f"{words}, so it may be {side} {limit:g}. More samples would tell."
        else:
            yield f"{words}, which is {side} {limit:g}."
