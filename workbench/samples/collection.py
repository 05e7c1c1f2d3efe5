"""Checked feeds with their labels."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, overload

import numpy as np

from workbench.errors import WorkbenchError
from workbench.memo import cached_property
from workbench.samples.inputs import Feed, Input
from workbench.samples.storage import Spool


@dataclass(frozen=True)
class Provenance:
    """Where samples came from, and what reading them showed."""

    description: str = ""
    #: Every file that was read, labels included.
    files: tuple[Path, ...] = ()
    warnings: tuple[str, ...] = ()
    #: If the labels only number some folders in their sorted order, how many there are.
    folders: int | None = None
    #: Whether bytes were given for a float input, which may be right, or may lack preprocessing.
    raw: bool = False
    #: Whether there is nothing in the samples: each input has one value throughout.
    blank: bool = False
    #: What made tokens of them, if they were texts.
    tokenizer: Any = None
    #: The names of the classes that the labels number, where those are known.
    classes: Mapping[int, str] = field(default_factory=dict)
    #: Whether they are pictures with blue first.
    bgr: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Sequence[Feed]):
    """Feeds that a model accepts, to be read in any order, any number of times, by any thread.

    `sizes` counts the samples in each feed, and `labels` has a row for each sample, in order.
    """

    inputs: tuple[Input, ...]
    _store: Spool
    _positions: Sequence[int]
    sizes: tuple[int, ...]
    labels: np.ndarray | None
    provenance: Provenance
    #: The positions of the feeds that start a sequence.
    _firsts: frozenset[int] = frozenset()
    #: The name of each sample's file, if each has one.
    names: np.ndarray | None = None
    #: Whether the last feed repeats samples, to fill a batch of a fixed size.
    filled: bool = False

    @property
    def warnings(self) -> list[str]:
        return list(self.provenance.warnings)

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[Feed]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        labelled = "unlabelled" if self.labels is None else "labelled"
        return f"<Samples: {sum(self.sizes)} {labelled} in {len(self)} feeds>"

    @overload
    def __getitem__(self, index: int) -> Feed: ...
    @overload
    def __getitem__(self, index: slice) -> Samples: ...
    def __getitem__(self, index: int | slice) -> Feed | Samples:
        if isinstance(index, slice):
            return self.subset(range(len(self))[index])
        feed = self._store[self._positions[index]]
        return {each.name: np.asarray(feed[each.name], each.dtype) for each in self.inputs}

    @cached_property
    def starts(self) -> np.ndarray:
        """The number of each feed's first sample, and then the number of samples."""
        return np.cumsum([0, *self.sizes])

    def labels_of(self, indices: Sequence[int]) -> np.ndarray | None:
        """Return the labels of some feeds' samples."""
        return self._of_feeds(self.labels, indices)

    def _of_feeds(self, rows: np.ndarray | None, indices: Sequence[int]) -> np.ndarray | None:
        if rows is None:
            return None
        return rows[[row for i in indices for row in range(*self.starts[i : i + 2])]]

    def place(self, number: int) -> tuple[int, int]:
        """Return the feed and the row of a sample."""
        if not isinstance(number, int | np.integer) or not 0 <= number < self.starts[-1]:
            raise WorkbenchError(
                f"Expected a sample from 0 to {self.starts[-1] - 1}, not {number!r}."
            )
        feed = int(np.searchsorted(self.starts, number, "right")) - 1
        return feed, int(number - self.starts[feed])

    def sample(self, number: int) -> Feed:
        """Return a sample's inputs, as a batch of one."""
        feed, row = self.place(number)
        return next(islice(self._rows(feed), row, None))

    def only(self, number: int) -> Samples:
        """Return one sample, with no label. It is repeated to fill a batch of a fixed size."""
        feed, _ = self.place(number)
        fixed = any(each.fixed(0) == self.sizes[feed] for each in self.inputs)
        size, whole = self.sizes[feed] if fixed else 1, self[feed]
        own = {
            name: a if a.shape == whole[name].shape else a.repeat(size, 0)
            for name, a in self.sample(number).items()
        }
        one = self.subset([feed]).rebuilt(self.inputs, [own])
        return replace(one, sizes=(size,), labels=None, names=None)

    def subset(self, indices: Sequence[int]) -> Samples:
        """Return the feeds at `indices`, with their labels. No data is copied."""
        return replace(
            self,
            _positions=[self._positions[index] for index in indices],
            sizes=tuple(self.sizes[index] for index in indices),
            labels=self.labels_of(indices),
            names=self._of_feeds(self.names, indices),
            filled=self.filled and list(indices[-1:]) == [len(self) - 1],
        )

    @cached_property
    def unrepeated(self) -> Samples:
        """These samples without a feed that was filled, unless there is no other."""
        return self[:-1] if self.filled and len(self) > 1 else self

    def starts_sequence(self, index: int) -> bool:
        return self._positions[index] in self._firsts

    def rebuilt(
        self, inputs: Sequence[Input], feeds: Iterable[Mapping[str, np.ndarray]]
    ) -> Samples:
        """Return the same samples as other feeds, one for each of these."""
        store = Spool()
        positions = [store.append(feed) for feed in feeds]
        firsts = frozenset(filter(self.starts_sequence, range(len(self))))
        return replace(
            self, inputs=tuple(inputs), _store=store, _positions=positions, _firsts=firsts
        )

    def singly(self) -> Samples:
        """Return the samples with a feed for each."""
        rows = (row for index in range(len(self)) for row in self._rows(index))
        return replace(self.rebuilt(self.inputs, rows), sizes=(1,) * sum(self.sizes))

    def _rows(self, index: int) -> Iterator[Feed]:
        feed, size = self[index], self.sizes[index]
        for row in range(size):
            yield {n: a[row : row + 1] if a.shape[:1] == (size,) else a for n, a in feed.items()}

    @property
    def uniform(self) -> bool:
        """Whether all the feeds have the same shapes."""
        return len({self._store.layout(position) for position in self._positions}) == 1

    @cached_property
    def shapes(self) -> dict[str, set[tuple[int, ...]]]:
        """The shapes that each input has in the feeds."""
        arrays = {each for place in self._positions for each in self._store.layout(place)}
        return {x.name: {shape for name, _, shape in arrays if name == x.name} for x in self.inputs}

    def sample_hashes(self, index: int) -> set[bytes]:
        """Return a hash of each sample in a feed, which is the same in any batch."""
        return {_hash([row]).digest() for row in self._rows(index)}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the feeds' names, types, shapes and values, whatever their source."""
        return _hash(self).hexdigest()


def _hash(feeds: Sequence[Feed]) -> hashlib._Hash:
    digest = hashlib.sha256()
    for feed in feeds:
        for name, given in feed.items():
            array = np.asarray(given)
            plain = array.astype(str) if array.dtype.hasobject else array
            digest.update(repr((name, str(plain.dtype), plain.shape)).encode())
            digest.update(plain.reshape(-1).view(np.uint8).data)
    return digest
