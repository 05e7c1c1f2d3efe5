"""Feeds whose values go far beyond most others'."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from workbench.progress import track
from workbench.samples import Samples

_FAR = 4
#: Past this share of the feeds, large values are part of the data.
_RARE = 1 / 8


class Spike(NamedTuple):
    feed: int
    input: str
    #: The feed's largest magnitude, and that of the median feed.
    peak: float
    usual: float


def spikes_in(samples: Samples, inputs: Collection[str]) -> Iterator[Spike]:
    feeds = track(samples, "Reading") if inputs else ()
    peaks = np.array([[np.abs(feed[name]).max(initial=0) for name in inputs] for feed in feeds])
    for name, own in zip(inputs, peaks.T, strict=True):
        usual = float(np.median(own))
        odd = np.flatnonzero(own > _FAR * usual) if usual else ()
        if len(odd) <= max(_RARE * len(own), 1):
            yield from (Spike(int(feed), name, float(own[feed]), usual) for feed in odd)
