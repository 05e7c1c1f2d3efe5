"""Running one sample through both models, and choosing a form for each input and output."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from workbench.exhibits import canvas, choices, maps
from workbench.exhibits.boxes import boxes
from workbench.exhibits.contents import SIDES, Content, Exhibit, Passages, Pictures, Scatter, Span
from workbench.exhibits.sounds import sounds
from workbench.graph.graph import Array
from workbench.measure.baseline import Baseline
from workbench.measure.measurement import Measurement
from workbench.measure.outputs.figures import OF_KIND, SQNR, TOP_1, TOP_5
from workbench.measure.outputs.kinds import Example
from workbench.measure.outputs.masks import without_masks
from workbench.measure.outputs.output import KINDS, Output
from workbench.measure.scoring import Scoring
from workbench.measure.spelling import Spelling
from workbench.memo import cached_property
from workbench.progress import track
from workbench.runtime.rollout import Stream
from workbench.samples import Feed, Samples

#: A vector of floats is taken for a sound from this length.
_SHORTEST_SOUND = 2048
#: Up to this many values are written out. Of more, this many are drawn.
_WRITTEN, _POINTS = 10, 1000


class Sample(NamedTuple):
    number: int
    title: str
    #: What the models were given, unless the outputs show that.
    inputs: list[Exhibit]
    #: The leading kind first and, within a kind, those that changed most.
    outputs: list[Exhibit]


def exhibited(result: Measurement, number: int) -> Sample:
    """Return an evaluation sample, by its number among all of them."""
    run = _Run(result, number)
    with np.errstate(all="ignore"):
        outputs = list(run.exhibits())
    name, given = glimpse(result.baseline, number)
    repeated = any(
        isinstance(each.content, Passages) and "Prompt" in each.content.texts for each in outputs
    ) or any(isinstance(each.content, Pictures) and each.content.legend for each in outputs)
    inputs = [] if repeated else [Exhibit(name, _as_content(given))]
    return Sample(number, title_of(result.baseline.samples, number), inputs, outputs)


def title_of(samples: Samples, number: int) -> str:
    return f"Sample {number}" + ("" if samples.names is None else f", {samples.names[number]}")


def glimpse(baseline: Baseline, number: int) -> tuple[str, Array | str]:
    """Return a sample's most telling input with its name: as a picture, a wave or a text."""
    samples, spelling = baseline.samples, Spelling.of(baseline)
    arrays = {name: a for name, a in samples.sample(number).items() if a.size} or {"": np.empty(0)}
    for name, array in arrays.items():
        if array.dtype.kind == "f" or array.dtype == np.uint8:
            if (pixels := canvas.pixels_of(array, samples.provenance.bgr)) is not None:
                return name, canvas.stretched(pixels)
            if array.size == max(array.shape, default=1) >= _SHORTEST_SOUND:
                return name, array.ravel()
    name = max(arrays, key=lambda each: len(np.unique(arrays[each])))  # tokens, and not a mask
    values = arrays[name].ravel()
    if spelling.tokenizer and values.dtype.kind in "iu":
        return name, spelling.text(values)
    return name, "".join(map(_number, values[: 4 * _WRITTEN])) + " …" * (values.size > 4 * _WRITTEN)


def _as_content(given: Array | str) -> Content:
    if isinstance(given, str):
        return Passages({"Input": [Span(given)]})
    if given.ndim == 1:
        return sounds({"Input": given})
    return Pictures({"Input": canvas.resized(given, canvas.size_for(given.shape))})


def _number(value: Any) -> str:
    return f" {value:.4g}" if isinstance(value, np.floating) else f" {value}"


@dataclass(frozen=True)
class _Run:
    """Both models' outputs for the feed that holds a sample, as they were when measured."""

    result: Measurement
    number: int

    def exhibits(self) -> Iterator[Exhibit]:
        outputs = sorted(
            self._scoring.outputs, key=lambda o: (KINDS.index(o.kind), self._figure(o, SQNR.name))
        )
        while outputs:
            output = outputs[0]
            group = [each for each in outputs if each is output or self._same_rows(each, output)]
            content = self._content(group)
            group = group if content else [output]
            outputs = [each for each in outputs if each not in group]
            names = ", ".join(each.name for each in group)
            yield Exhibit(names, content or self._values(output), self._summary(output))

    def _content(self, group: list[Output]) -> Content | None:
        """Return the form that suits the outputs' kind, unless their values do not fit it."""
        output, baseline = group[0], self.result.baseline
        wanted, got = self._sides(output)
        match output.kind:
            case "tokens" if baseline.decoder and output.name == baseline.decoder.logits:
                return choices.written(self.result, baseline.decoder, self._inputs)
            case "classes" | "tokens" if wanted.shape == got.shape and wanted.size:
                return self._choices(output, wanted, got)
            case "mask":
                return maps.masks(output, wanted, got, self._picture, self._class_name)
            case "boxes" if wanted.ndim and got.ndim:
                ours, theirs = zip(*map(self._sides, group), strict=True)
                return boxes(ours, theirs, self._picture)
            case "picture":
                return maps.pictures(output, wanted, got, self._samples.provenance.bgr)
            case "sound" if wanted.size:
                return sounds(dict(zip(SIDES, (wanted, got), strict=True)))
        return None

    def _choices(self, output: Output, wanted: Array, got: Array) -> Content:
        ours, theirs = (output.decisions(side[None])[0] for side in (wanted, got))
        if ours.size == 1 and not output.discrete:
            return choices.ranking(output, wanted, got, self._class_name, self._label(output))
        inputs, spelling = self._inputs, Spelling.of(self.result.baseline)
        real = np.full(ours.size, True)
        if output.padding and inputs[output.padding].size == ours.size:
            real = inputs[output.padding].ravel() != 0
        rows = [side.ravel()[real].astype(int) for side in (ours, theirs)]
        if output.kind == "tokens":
            return choices.positions(*map(spelling.pieces, rows))
        words = [" "] * real.sum()
        if output.tokens and spelling.tokenizer and inputs[output.tokens].size == ours.size:
            words = [f"{each}/" for each in spelling.pieces(inputs[output.tokens].ravel()[real])]
        names = ([self._names.get(each, str(each)) for each in row.tolist()] for row in rows)
        return choices.positions(*(list(map(str.__add__, words, row)) for row in names))

    def _values(self, output: Output) -> Content:
        wanted, got = (side.ravel() for side in self._sides(output))
        if wanted.size <= _WRITTEN and wanted.size == got.size:
            return choices.positions(*(list(map(_number, side)) for side in (wanted, got)))
        note = f"It has {got.size:,} values for float's {wanted.size:,}. " * (
            got.size != wanted.size
        )
        count = min(wanted.size, got.size)
        wanted, got = without_masks(*(side[:count].astype(float) for side in (wanted, got)))
        if count <= _POINTS:
            return Scatter(wanted, got, f"{note}A point for each of {count:,} values.")
        worst = np.argpartition(-np.abs(got - wanted), _POINTS // 5)[: _POINTS // 5]
        drawn = np.r_[worst, np.random.default_rng(0).choice(count, _POINTS - len(worst), False)]
        note += f"Of {count:,} values, the {len(worst)} that changed most, and others at random."
        return Scatter(wanted[drawn], got[drawn], note)

    def _summary(self, output: Output) -> str:
        misleading = output.discrete or output.kind in ("tokens", "sound", "boxes")
        figures = OF_KIND[output.kind][0], *[SQNR] * (not misleading)
        values = {figure: self._figure(output, figure.name) for figure in figures}
        words = (
            f"{figure.title} {figure.write(value)}{figure.unit}" if value < np.inf else "exact"
            for figure, value in values.items()
            if not np.isnan(value)
        )
        return f"{output.kind}: {', '.join(dict.fromkeys(words))}".removesuffix(": ")

    def _figure(self, output: Output, name: str) -> float:
        figure = next(each for each in (*OF_KIND[output.kind], SQNR) if each.name == name)
        sums = self._counts.get((output.name, name))
        return np.nan if sums is None else float(figure.of(sums[self._place[1]]))

    def _same_rows(self, one: Output, other: Output) -> bool:
        lengths = [[side.shape[:1] for side in self._sides(each)] for each in (one, other)]
        return one.kind == other.kind == "boxes" and lengths[0] == lengths[1]

    def _sides(self, output: Output) -> tuple[Array, Array]:
        """An output with no axis of samples is shown whole."""
        row = 0 if output.batch_axis is None else self._place[1]
        wanted, got = (np.asarray(side[output.name]) for side in self._outputs)
        got = got.reshape(wanted.shape) if got.size == wanted.size else got
        return np.asarray(output.by_sample(wanted)[row]), np.asarray(output.by_sample(got)[row])

    def _label(self, output: Output) -> int | None:
        task, labels = self._scoring.task, self._samples.labels_of([self._place[0]])
        if not task or task.output is not output or task.figure not in (TOP_1, TOP_5):
            return None
        assert labels is not None
        targets = task.targets(labels, output.by_sample(self._outputs[0][output.name]))
        return int(targets.flat[min(self._place[1], targets.size - 1)])

    def _class_name(self, number: int) -> str:
        return self._names.get(number, f"class {number}")

    @cached_property
    def _names(self) -> Mapping[int, str]:
        task = self._scoring.task
        given = self._samples.provenance.classes.items() if task else ()
        return {number + (task.offset if task else 0): name for number, name in given}

    @property
    def _samples(self) -> Samples:
        return self.result.baseline.samples

    @property
    def _scoring(self) -> Scoring:
        return self.result.baseline.scoring

    @cached_property
    def _place(self) -> tuple[int, int]:
        return self._samples.place(self.number)

    @cached_property
    def _inputs(self) -> Feed:
        return self._samples.sample(self.number)

    @cached_property
    def _picture(self) -> Array | None:
        _, given = glimpse(self.result.baseline, self.number)
        return None if isinstance(given, str) or given.ndim == 1 else given

    @cached_property
    def _outputs(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """A model with a state gets there from the start of the sequence, on its own state."""
        baseline, first = self.result.baseline, self._place[0]
        while baseline.rollout.state and first and not self._samples.starts_sequence(first):
            first -= 1
        streams = [
            Stream(self._samples, opened, baseline.rollout)
            for opened in (baseline.reference, self.result.runner)
        ]
        for feed in track(range(first, self._place[0] + 1), "Running both models"):
            outputs = baseline.evaluator.record(streams[0], feed), streams[1](feed)
        return outputs

    @cached_property
    def _counts(self) -> Mapping[tuple[str, str], Array]:
        feed, (wanted, got) = self._place[0], self._outputs
        example = Example(self._samples[feed], self._samples.sizes[feed], wanted, None)
        return self._scoring.count(example, got)
