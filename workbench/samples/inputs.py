"""A model's inputs, and fitting one feed's names, shapes and types to them."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError, listed

Feed = dict[str, np.ndarray]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Input:
    """An input of a model. A name or None is a free dimension; no shape means any rank."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None
    #: Whether the data may leave it out and, if not, what to say when it does.
    optional: bool = False
    advice: str = ""

    def zeros(self, batch: int) -> np.ndarray:
        """Return a state to start from. One free axis is that of the batch."""
        sizes = [self.fixed(axis) for axis in range(len(self.shape or ()))]
        if self.shape is None or sizes.count(None) > 1:
            raise WorkbenchError(
                f"The state {self.name!r} takes {self.written_shape}, so the data must give it."
            )
        return np.zeros([batch if size is None else size for size in sizes], self.dtype)

    def fixed(self, axis: int) -> int | None:
        """Return the size that an axis must have, or None if it is free."""
        size = self.shape[axis] if self.shape else None
        return size if isinstance(size, int) and size >= 0 else None

    def fits(self, shape: Shape, start: int = 0) -> bool:
        """Tell whether the input takes this shape, looking at the axes from `start` on."""
        return self.shape is None or (
            len(shape) == len(self.shape)
            and all(self.fixed(axis) in (None, shape[axis]) for axis in range(start, len(shape)))
        )

    def completed(self, shape: Shape) -> Shape:
        """Return `shape` with the axis of size 1 that it lacks, if that makes it fit."""
        if self.shape == () and shape == (1,):
            return ()
        if self.shape is None or len(shape) != len(self.shape) - 1:
            return shape
        free = [axis for axis in range(len(self.shape)) if self.fixed(axis) is None]
        for axis in range(len(self.shape)):
            candidate = (*shape[:axis], 1, *shape[axis:])
            if (axis == 0 or self.fixed(axis) or free == [axis]) and self.fits(candidate, start=1):
                return candidate
        return shape

    @property
    def written_shape(self) -> str:
        sizes = ("?" if size in (None, "", -1) else str(size) for size in self.shape or ())
        return "any shape" if self.shape is None else f"[{' '.join(', '.join(sizes).split())}]"

    def wrong_shape(self, shape: Shape) -> WorkbenchError:
        """Return the error for a shape that does not fit, with its likely cause."""
        message = (
            f"input {self.name!r} has shape {shape}, but the model takes {self.written_shape}."
        )
        if len(shape) >= 3:
            *lead, a, b, c = shape
            for moved, found, wanted, fix in (
                ((c, a, b), "last", "first", "-1, -3"),
                ((b, c, a), "first", "last", "-3, -1"),
            ):
                options = ((*lead, *moved), (1, *lead, *moved), (*lead[1:], *moved))
                if any(self.fits(option, start=len(option) > 3) for option in options):
                    return WorkbenchError(
                        f"{message} The data looks channel-{found} and the model is "
                        f"channel-{wanted}: transpose it with np.moveaxis(x, {fix})."
                    )
        return WorkbenchError(message)

    def check_values(self, array: np.ndarray) -> None:
        """Refuse values that would not survive conversion to the input's type."""
        wanted = np.dtype(self.dtype)
        if array.dtype == wanted:
            return
        problem = f"input {self.name!r} is {array.dtype}, but the model takes {wanted}"
        text = wanted.kind in "OUS"
        if text != (array.dtype.kind in "OUS") or array.dtype.kind in "cmM":
            raise WorkbenchError(f"{problem}.")
        if text or np.can_cast(array.dtype, wanted):
            return
        with np.errstate(all="ignore"):
            converted = array.astype(wanted)
        if wanted.kind in "biu":
            lost = (converted != array) & (array == array)  # NaN is skipped later, not refused
        else:
            lost = np.isposinf(converted) & np.isfinite(array)  # a huge negative is a mask
        if lost.any():
            raise WorkbenchError(f"{problem}, which cannot hold the value {array[lost].flat[0]}.")


def check_names(names: Collection[Any], inputs: Sequence[Input]) -> list[str]:
    """Require every input among `names`, and return the names that the model has no use for."""
    wanted = [each.name for each in inputs]
    extra = [str(name) for name in names if name not in wanted]
    for name, advice in ((each.name, each.advice) for each in inputs):
        if name not in names:
            message = f"input {name!r} is missing."
            if nearest := difflib.get_close_matches(name, extra, n=1, cutoff=0.5):
                message = f"the model has no input {nearest[0]!r}. Did you mean {name!r}?"
            given = listed((repr(str(each)) for each in names), 10) or "nothing"
            raise WorkbenchError(
                f"{message} The model takes {listed(map(repr, wanted), 10)}; the data has {given}."
                f"{advice}"
            )
    return extra


def as_array(value: Any) -> np.ndarray:
    """Return an array, tensor or nested list as an array, without a copy where it can be."""
    if hasattr(value, "detach"):  # a PyTorch tensor
        value = value.detach().cpu()
        value = (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
    try:
        return np.asarray(value)
    except ValueError as error:
        raise WorkbenchError(
            "its rows differ in size. Give samples of varying size as a list of feeds."
        ) from error
