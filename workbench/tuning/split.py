"""Dividing the data for a search: a part to search on, and one that is kept for a final check."""

from dataclasses import dataclass

import numpy as np

from workbench.samples import Samples


@dataclass(frozen=True)
class Split:
    """Three sets of feeds, no two of which share a sample."""

    #: The workbench's own calibration data, unless some of that had to be held out.
    calibration: Samples
    #: These are the numbers of evaluation feeds.
    search: list[int]
    check: list[int]


def split(calibration: Samples, evaluation: Samples, in_order: bool) -> Split | None:
    """Return the parts, or None if there is too little data to have all three."""
    seen = [calibration.sample_hashes(index) for index in range(len(calibration))]
    everything = set[bytes]().union(*seen)
    count = len(evaluation)
    order = list(range(count) if in_order else np.random.default_rng(0).permutation(count).tolist())
    hashes = (
        seen if evaluation is calibration else list(map(evaluation.sample_hashes, range(count)))
    )
    held = [index for index in order if everything.isdisjoint(hashes[index])]
    if 2 * len(held) < count:
        held = order[count // 2 :]
        unseen = set[bytes]().union(*(hashes[index] for index in held))
        calibration = calibration.subset(
            [n for n, own in enumerate(seen) if unseen.isdisjoint(own)]
        )
    if len(held) < 2 or not len(calibration):
        return None
    search, check = (sorted(half.tolist()) for half in np.array_split(held, 2))
    return Split(calibration, search, check)
