"""The one pass over a user's data."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError, listed
from workbench.files import located
from workbench.samples.batches import Batch, Batcher, feeds_of
from workbench.samples.collection import Provenance, Samples
from workbench.samples.inputs import Input
from workbench.samples.labels import as_labels, joined, label_rows, numbered, read_labels
from workbench.samples.scale import Scales
from workbench.samples.sources import Source
from workbench.samples.storage import Spool


def load_samples(
    data: object, inputs: Sequence[Input], *, role: str, labels: object = None
) -> Samples:
    """Copy `data` to a spool, checking it against `inputs`. `labels` replace any that it holds.

    `role` is "calibration" or "evaluation".
    """
    if isinstance(data, Samples):
        with _blaming(role):
            return data if labels is None else _relabelled(data, labels)
    source = Source(data, inputs)
    with _blaming(role, source):
        return _Loader(source, role).load(labels)


def _relabelled(samples: Samples, labels: Any) -> Samples:
    rows, per_feed = label_rows(read_labels(labels), samples.sizes)
    provenance = _with_file(replace(samples.provenance, folders=None), labels)
    if per_feed:
        rows, samples = (
            rows[samples.starts[1:] - 1],
            replace(samples, sizes=(1,) * len(samples), names=None),
        )
    return replace(samples, labels=rows, provenance=provenance)


def _with_file(provenance: Provenance, labels: Any) -> Provenance:
    if not isinstance(labels, str | os.PathLike):
        return provenance
    return replace(provenance, files=(*provenance.files, located(labels)))


class _Loader:
    def __init__(self, source: Source, role: str) -> None:
        self.source, self.role = source, role
        parts = iter(source)
        self.parts = chain(list(islice(parts, 1)), parts)  # the first shows which inputs it has
        self.firsts: set[int] = set()
        self.store, self.batcher, self.scales = (
            Spool(),
            Batcher(source.inputs),
            Scales(source.inputs),
        )
        #: For each feed that is kept, its place in the store and the numbers of its samples.
        self.kept: dict[int, Sequence[int]] = {}
        self.warnings: list[str] = []

    def load(self, given: Any) -> Samples:
        source = self.source
        labels, per_feed = self._read(given)
        self.warnings += _warnings(source, self.batcher, self.scales)
        self._finish_batch(labelled=labels is not None)
        if not self.kept:
            spent = " An iterator can be read only once." * source.is_iterator
            raise WorkbenchError(" ".join([f"there are no samples.{spent}", *self.warnings]))
        self._mind_outliers(whole_feeds=per_feed)

        numbers = [each[:1] if per_feed else each for each in self.kept.values()]
        folders = source.class_folders if given is None else {}
        provenance = Provenance(
            source.description,
            tuple(source.files),
            tuple(f"{self.role.capitalize()} data: {warning}" for warning in self.warnings),
            source.folders if given is None else None,
            bool(self.scales.raw),
            self.scales.blank,
            source.tokenizer,
            {n: name for name, n in (source.classes or folders).items()},
            source.bgr,
        )
        kept = [number for each in numbers for number in each]
        named = len(source.sample_files) == self.batcher.seen and all(map(len, numbers))
        return Samples(
            tuple(source.inputs),
            self.store,
            list(self.kept),
            tuple(max(len(each), labels is None) for each in numbers),  # empty feeds count too
            None if labels is None else labels[kept],
            _with_file(provenance, given),
            frozenset(place for place, each in self.kept.items() if self.firsts.intersection(each)),
            np.array([source.sample_files[n].name for n in kept]) if named else None,
            filled=len(set(kept)) < len(kept),
        )

    def _read(self, given: Any) -> tuple[np.ndarray | None, bool]:
        """Keep every feed. Return a label for each sample, and whether a feed has just one."""
        source, batcher = self.source, self.batcher
        counts: list[int] = []  # of the samples in each of the user's feeds
        found: list[tuple[np.ndarray, bool]] = []
        for index, part in enumerate(self.parts):
            first = len(counts)
            if source.restarts:
                self.firsts.add(batcher.seen)
            source.restarts = False
            for feed in feeds_of(part, source.inputs):
                before = batcher.seen
                for batch in batcher.add(feed):
                    self._keep(batch)
                counts.append(batcher.seen - before)
            if given is None:
                if part.labels is not None:
                    found.append(label_rows(as_labels(part.labels), counts[first:]))
                if len(found) not in (0, index + 1):
                    raise WorkbenchError("some samples have labels and others have none.")
        source.place = ""
        if (apart := source.labels if given is None else given) is not None and counts:
            files = source.sample_files if len(source.sample_files) == len(counts) else ()
            found = [label_rows(numbered(read_labels(apart, files), source.classes), counts)]
        if not found:
            return None, False
        return joined([rows for rows, _ in found]), any(per_feed for _, per_feed in found)

    def _keep(self, batch: Batch, measure: bool = True) -> None:
        if measure:
            self.scales.add(batch.feed, len(batch.numbers))
        typed = {x.name: np.asarray(batch.feed[x.name], x.dtype) for x in self.source.inputs}
        self.kept[self.store.append(typed)] = batch.numbers

    def _finish_batch(self, labelled: bool) -> None:
        if not (left := len(self.batcher.waiting)):
            return
        short = f"The model takes batches of {self.batcher.batch_size}, so the last {left} samples"
        if self.role == "calibration" and not labelled:  # repeats move no range, but move a score
            self._keep(self.batcher.filled())
            self.warnings.append(f"{short} were repeated to fill one.")
        else:
            self.warnings.append(f"{short} were left out.")

    def _mind_outliers(self, whole_feeds: bool) -> None:
        """Name the samples that are out of scale. Calibration goes without them."""
        if not (found := self.scales.outliers()):
            return
        name, places, ratio = found
        every = [number for each in self.kept.values() for number in each]
        odd = {every[place] for place in places}
        files = self.source.sample_files
        names = (
            files[n].name if len(files) == self.batcher.seen else f"index {n}" for n in sorted(odd)
        )
        words = (
            f"{len(odd)} of {len(every)} samples for values in {name!r} that are {ratio:.0f} times "
            f"the size of all the others' ({listed(names)}). Check their preprocessing."
        )
        spoilt = [place for place, numbers in self.kept.items() if odd.intersection(numbers)]
        divisible = self.batcher.batch_size is None and not whole_feeds
        if self.role != "calibration" or (len(spoilt) == len(self.kept) and not divisible):
            self.warnings.append(f"Noted {words}")
            return
        self.warnings.append(f"Skipped {words}")
        for place in spoilt:
            numbers, feed = self.kept.pop(place), self.store[place]
            rows = [row for row, number in enumerate(numbers) if number not in odd]
            if (
                rows
                and divisible
                and all(a.shape[:1] in ((), (len(numbers),)) for a in feed.values())
            ):
                rest = {key: array[rows] if array.ndim else array for key, array in feed.items()}
                self._keep(Batch(rest, [numbers[row] for row in rows]), measure=False)
        self.kept = dict(sorted(self.kept.items(), key=lambda item: list(item[1][:1])))


def _warnings(source: Source, batcher: Batcher, scales: Scales) -> list[str]:
    warnings = list(source.warnings)
    if source.ignored:
        names = listed(map(repr, source.ignored))
        warnings.append(f"Ignored {names}: the model has no such input.")
    if batcher.with_nan:
        warnings.append(
            f"Skipped {len(batcher.skipped)} of {batcher.seen} samples for NaN in "
            f"{listed(map(repr, batcher.with_nan))} (index {listed(map(str, batcher.skipped))})."
        )
    if batcher.with_infinity:
        warnings.append(f"Found +inf in {listed(map(repr, batcher.with_infinity))}, and kept it.")
    if scales.raw:
        warnings.append(
            f"Raw uint8 values, from 0 to 255, were given for the float input "
            f"{listed(map(repr, scales.raw))}. Most models want pixels scaled and normalized. "
            "If this one does not, give them as floats."
        )
    if scales.blank:
        warnings.append(
            "Every sample is blank: all zero, or one value throughout. Use real samples, since "
            "neither ranges nor accuracy follow from these."
        )
    return warnings


@contextmanager
def _blaming(role: str, source: Source | None = None) -> Iterator[None]:
    """Say which data, and where in it, an error is about."""
    try:
        yield
    except WorkbenchError as error:
        place = f" ({source.place})" if source and source.place else ""
        raise WorkbenchError(f"{role.capitalize()} data{place}: {error}") from error.__cause__
