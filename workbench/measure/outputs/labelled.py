"""Which output the labels are for, how they are numbered, and how well a model meets them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.errors import WorkbenchError
from workbench.graph.graph import Array
from workbench.measure.outputs.figures import RMSE, TOP_1, TOP_5, Figure
from workbench.measure.outputs.kinds import Example
from workbench.measure.outputs.output import Output
from workbench.samples import Samples

#: Labels that mean "leave this out": PyTorch's and, in a map of fewer classes, Pascal VOC's.
_IGNORED, _VOID = -100, 255
_BINARY = ({0, 1}, {-1, 1}, {1, 2})


@dataclass(frozen=True)
class Task:
    """One way to read the labels, as the right answers for an output."""

    output: Output
    figure: Figure
    classes: int = 0
    #: Whether each label is a row with a share for each class.
    one_hot: bool = False
    #: Added to each label, after −1 of ±1 is made 0.
    offset: int = 0
    signed: bool = False
    ignored: tuple[int, ...] = (_IGNORED,)

    def targets(self, labels: Array, values: Array) -> Array:
        """Return a feed's labels in the shape of its decisions, as classes from 0, or else −1."""
        labels, axis = _stacked(labels), self.output.axis
        like = values if self.figure is RMSE or self.one_hot else self.output.decisions(values)
        if labels.size != like.size:
            raise _misfit(self.output, values, labels)
        labels = labels.reshape(like.shape)
        if self.figure is RMSE or self.one_hot:
            return np.asarray(labels.argmax(axis)) if self.one_hot else labels
        classes = (labels > 0) if self.signed else labels.astype(np.int64) + self.offset
        return np.where(np.isin(labels, self.ignored), -1, classes)

    def tally(self, values: Array, targets: Array) -> tuple[Array, Array]:
        """Return each sample's hits, or its squared error, and out of how many."""
        counted, axis = np.full(targets.shape, True), self.output.axis
        if self.figure is RMSE:
            scores = np.square(values.astype(np.float64) - targets)
        elif self.figure is TOP_5 and axis is not None:
            own = np.take_along_axis(values, np.expand_dims(targets.clip(0), axis), axis)
            scores, counted = (~(values <= own)).sum(axis) < 5, targets >= 0
        else:
            scores, counted = self.output.decisions(values) == targets, targets >= 0
        others = tuple(range(1, targets.ndim))
        return (scores * counted).sum(others), counted.sum(others)

    def accuracy(self, examples: Sequence[Example]) -> float:
        """Return the float model's share of hits on some feeds."""
        hits = count = 0
        for example in examples:
            values = self.output.by_sample(example.outputs[self.output.name])
            assert example.labels is not None
            found = self.tally(values, self.targets(example.labels, values))
            hits, count = hits + found[0].sum(), count + found[1].sum()
        return hits / max(count, 1)

    @property
    def note(self) -> str | None:
        if not self.offset:
            return None
        return (
            f"The labels count the classes from {-self.offset}, by the model's numbering, so they "
            f"were read as one {'less' if self.offset < 0 else 'more'}."
        )


def find_task(
    outputs: Sequence[Output], examples: Sequence[Example], samples: Samples, wanted: Figure | None
) -> Task | None:
    """Return how the labels are to be read, or None if they are classes and no output is."""
    assert samples.labels is not None and examples[0].labels is not None  # noqa: PT018
    example, seen = examples[0], _distinct(samples.labels)
    first = _stacked(examples[0].labels)
    tasks = [
        task
        for output in outputs
        for task in _readings(output, output.by_sample(example.outputs[output.name]), first, seen)
        if wanted is None or (task.figure is RMSE) == (wanted is RMSE)
    ]
    if not tasks:
        raise _misfit(outputs[0], example.outputs[outputs[0].name], first)
    if not (classifiers := [task for task in tasks if task.figure is not RMSE]):
        return tasks[0]
    # Class numbers fit any vector by shape, so one that is known to be no score must earn them.
    numbered = [_numbered(task, examples, seen) for task in classifiers]
    earned = [t for t in numbered if not _outside(t, seen) and t.accuracy(examples) > 0.5]
    plausible = [t for t in numbered if wanted or t.output.kind in _DECIDING or t in earned]
    if not plausible:
        return None

    def rank(task: Task) -> tuple[bool, ...]:
        exact = task.one_hot or task.classes == max(seen, default=0) + task.offset + 1
        return not _outside(task, seen), task in earned, exact, task.output.kind != "values"

    task = max(plausible, key=rank)
    _check(task, seen, samples.provenance.folders)
    return replace(task, figure=wanted or TOP_1)


_DECIDING = ("classes", "mask", "tokens", "values")


def _readings(output: Output, values: Array, labels: Array, seen: Array) -> Iterator[Task]:
    """Yield each way in which a feed's labels fit an output by their shape and type."""
    if labels.dtype.kind not in "fiub":
        return
    whole, likely = not np.any(seen % 1), dict.fromkeys([output.axis, values.ndim - 1, 1])
    axes = [a for a in likely if a and a < values.ndim and values.shape[a] > 1]
    if output.discrete:
        if whole and _fits(values.shape, labels):
            yield Task(output, TOP_1)
    elif _fits(values.shape, labels):
        rows = labels.reshape(values.shape)
        shares = output.kind in _DECIDING and seen.min(initial=0) >= 0 and (whole or output.axis)
        if axis := shares and next((a for a in axes if np.allclose(rows.sum(a), 1, 0, 0.01)), 0):
            yield Task(replace(output, axis=axis), TOP_1, values.shape[axis], one_hot=True)
        elif output.kind in _DECIDING and (
            any(set(seen) - {_IGNORED, _VOID} <= pair for pair in _BINARY)
            or (whole and output.probabilities)
        ):
            yield Task(replace(output, axis=None), TOP_1, 2)
        yield Task(output, RMSE)
    elif whole:
        for axis in axes:
            if _fits((*values.shape[:axis], *values.shape[axis + 1 :]), labels):
                yield Task(replace(output, axis=axis), TOP_1, values.shape[axis])


def _numbered(task: Task, examples: Sequence[Example], seen: Array) -> Task:
    """Settle how the labels are numbered: by their range or, failing that, by the model's hits."""
    if task.one_hot:
        return task
    if _VOID in seen and task.classes < _VOID and np.ndim(np.asarray(examples[0].labels)) > 2:
        task = replace(task, ignored=(_IGNORED, _VOID))
    used = seen[~np.isin(seen, task.ignored)]
    if task.classes == 2 and -1 in used and set(used) <= {-1, 1} and 1 in used:
        return replace(task, signed=True)
    if used.size and used.min() >= 1 and used.max() == task.classes:
        return replace(task, offset=-1)
    for moved in (replace(task, offset=offset) for offset in (-1, 1)) if len(used) > 2 else ():
        if not _outside(moved, seen) and moved.accuracy(examples) - task.accuracy(examples) > 0.5:
            return moved
    return task


def _outside(task: Task, seen: Array) -> list[int]:
    if task.one_hot or task.signed:
        return []
    used = seen[~np.isin(seen, task.ignored)].astype(np.int64)
    return [n for n in used.tolist() if not 0 <= n + task.offset < (task.classes or np.inf)]


def _check(task: Task, seen: Array, folders: int | None) -> None:
    name = task.output.name
    if outside := _outside(task, seen):
        classes = (
            f"{task.classes} classes, from 0 to {task.classes - 1}"
            if task.classes
            else "classes from 0"
        )
        raise WorkbenchError(
            f"The labels run from {seen.min():g} to {seen.max():g}, and {outside[-1]} is outside "
            f"the classes: {name!r} has {classes}. Number the labels as the model does, with "
            f"{_IGNORED} for one to ignore."
        )
    if np.isin(seen, task.ignored).all():
        raise WorkbenchError(f"Every label is {_IGNORED}, which means to ignore it.")
    if folders is not None and task.classes not in (0, folders):
        raise WorkbenchError(
            f"There are {folders} class folders, but {name!r} has {task.classes} classes, so their "
            "order does not say which is which. Name each folder by its number, give the classes, "
            'or measure without labels, by the metric "agreement".'
        )


def _fits(shape: tuple[int, ...], labels: Array) -> bool:
    """Tell whether two shapes are one, but for axes of one entry, or a batch that was flattened."""
    ours, theirs = ([size for size in each if size != 1] for each in (shape, labels.shape))
    return ours == theirs or (min(len(ours), len(theirs)) == 1 and np.prod(ours) == labels.size)


def _stacked(labels: Array) -> Array:
    """Return a feed's labels as one array, where those of different feeds differ in shape."""
    if labels.dtype.hasobject and len({np.shape(row) for row in labels}) == 1:
        return np.stack(list(labels))
    return labels


def _distinct(labels: Array) -> Array:
    """Return the labels' values, or enough of them to show that they are not whole numbers."""
    seen = np.empty(0)
    for rows in (
        labels if labels.dtype.hasobject else np.array_split(labels, labels.size // 2**20 + 1)
    ):
        if np.asarray(rows).dtype.kind in "fiub":
            seen = np.union1d(seen, rows)
        if np.any(seen % 1):
            break
    return seen


def _misfit(output: Output, values: Array, labels: Array) -> WorkbenchError:
    advice = "Give the classes, or their numbers." if labels.dtype.kind == "U" else ""
    return WorkbenchError(
        f"Top-1 needs a class number for each row of {output.name!r}, whose shape is "
        f"{list(values.shape)}, but a feed's labels are {labels.dtype} of shape "
        f"{list(labels.shape)}. {advice} For other labels, pass metric=.".replace("  ", " ")
    )
