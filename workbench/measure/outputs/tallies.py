"""Comparing one feed's outputs with the float model's: the sums behind each figure."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.graph.arrays import pieces
from workbench.graph.graph import Array
from workbench.measure.outputs import figures
from workbench.measure.outputs.masks import without_masks
from workbench.measure.outputs.output import Output
from workbench.measure.outputs.rows import matched_rows
from workbench.measure.outputs.sound import aligned_spectra, pauses, spectral_distances
from workbench.measure.outputs.tokens import Tokens
from workbench.samples import Feed

#: What is counted, with a numerator and a denominator for each sample, and perhaps for each class.
Tally = tuple[str, Any, Any]

#: Besides the figures: the noise where it matters most, and how its length and its pauses changed.
ENERGY, REAL, VARYING, NARROW, SPECTRUM = "energy", "real", "varying", "narrow", "spectrum"
RESIZED, LENGTH, PAUSES = "resized", "length", "pauses"
FLOAT_PERPLEXITY = "float perplexity"


def tallies(
    outputs: Sequence[Output], feed: Feed, expected: Mapping[str, Any], actual: Mapping[str, Any]
) -> Iterator[tuple[Output, Tally]]:
    """Yield everything that is counted for each output."""
    detections = defaultdict[object, list[tuple[Output, Array, Array]]](list)
    for output in outputs:
        wanted, got = expected[output.name], np.asarray(actual[output.name])
        if got.ndim != wanted.ndim:  # as between two exports
            got = got.reshape(
                wanted.shape if got.size == wanted.size else (1,) * (wanted.ndim - 1) + (-1,)
            )
        wanted, got = output.by_sample(wanted), output.by_sample(got)
        if output.kind == "boxes" and wanted.ndim > 1 and len(wanted) == len(got):
            detections[wanted.shape[:2], got.shape[1]].append((output, wanted, got))
        else:
            yield from ((output, tally) for tally in _of_output(output, wanted, got, feed))
    for group in detections.values():
        yield from _of_detections(*zip(*group, strict=True))


def _of_output(output: Output, wanted: Array, got: Array, feed: Feed) -> Iterator[Tally]:
    yield RESIZED, [wanted.shape != got.shape], [1]
    yield LENGTH, [abs(got.size - wanted.size)], [wanted.size]
    if output.kind == "sound":
        yield from _of_sounds(wanted, got)
    common = tuple(slice(min(sizes)) for sizes in zip(wanted.shape, got.shape, strict=True))
    wanted, got = wanted[common], got[common]
    if not wanted.size:
        return
    real = _real_positions(output, wanted, feed)
    if output.kind == "tokens":
        yield from _of_tokens(output, wanted, got, real, feed)
        return
    yield from _of_noise(output, wanted, got, real)
    if output.kind in ("classes", "mask"):
        chosen, given = output.decisions(wanted), output.decisions(got)
        yield figures.AGREEMENT.name, *_over(chosen == given, real)
    match output.kind:
        case "mask":
            yield figures.IOU.name, *_overlaps(chosen, given)
        case "embedding":
            yield figures.COSINE.name, *_over(_cosines(wanted, got, output.axis or -1), real)
        case "picture":
            errors = (got.astype(np.float64) - wanted) / output.peak
            yield figures.PSNR.name, *_over(errors**2, None)


def _of_noise(output: Output, wanted: Array, got: Array, real: Array | None) -> Iterator[Tally]:
    wanted, got = without_masks(wanted.astype(np.float64), got.astype(np.float64))
    signal, noise = np.square(wanted), np.square(got - wanted)
    totals = _sums(noise), _sums(signal)
    yield figures.SQNR.name, *totals
    yield ENERGY, totals[1], np.full(len(wanted), wanted[0].size)
    if real is not None:
        yield REAL, _over(noise, real)[0], _over(signal, real)[0]
    if output.usual is not None and output.usual.shape == wanted.shape[1:]:
        usual = np.where(wanted == 0, 0, output.usual)  # masks are zero by now
        yield VARYING, totals[0], _sums(np.square(wanted - usual))
    if output.narrow and output.narrow[1].max() < wanted.shape[output.narrow[0]]:
        axis, places = output.narrow
        yield NARROW, _sums(noise.take(places, axis)), _sums(signal.take(places, axis))


def _of_detections(
    outputs: Sequence[Output], wanted: Sequence[Array], got: Sequence[Array]
) -> Iterator[tuple[Output, Tally]]:
    """Compare the rows that match. Those that do not count against the share that does."""
    found = defaultdict[tuple[Output, str], list[tuple[float, float]]](list)
    for sample in range(len(wanted[0])):
        ours, theirs = ([each[sample] for each in side] for side in (wanted, got))
        rows, others = matched_rows(ours, theirs)
        for output, a, b in zip(outputs, ours, theirs, strict=True):
            pair = (a[rows], b[others]) if len(rows) else (a, np.zeros_like(a))
            sums = {
                name: np.ravel(rest)
                for name, *rest in _of_noise(output, pair[0][None], pair[1][None], None)
            }
            sums[figures.MATCHED.name] = np.array([2 * len(rows), len(a) + len(b)])
            for name, (numerator, denominator) in sums.items():
                found[output, name].append((numerator, denominator))
    for (output, name), pairs in found.items():
        numerators, denominators = np.transpose(pairs)
        yield output, (name, numerators, denominators)


def _of_sounds(wanted: Array, got: Array) -> Iterator[Tally]:
    spectra = [aligned_spectra(a, b) for a, b in zip(wanted, got, strict=False)]
    distances = [spectral_distances(*pair) for pair in spectra]
    yield figures.SPECTRAL.name, list(map(np.sum, distances)), list(map(len, distances))
    noise = [np.square(np.sqrt(a) - np.sqrt(b)).sum() for a, b in spectra]
    yield SPECTRUM, noise, [a.sum() for a, _ in spectra]
    if wanted.size and got.size:
        quiet = [pauses(b)[1] / pauses(a)[1] for a, b in zip(wanted, got, strict=False)]
        yield PAUSES, quiet, np.ones(len(quiet))


def _of_tokens(
    output: Output, wanted: Array, got: Array, real: Array | None, feed: Feed
) -> Iterator[Tally]:
    sums = defaultdict[str, Array](lambda: np.zeros((2, len(wanted))))
    for piece in pieces(wanted.shape[1], wanted[:, 0].size):
        kept = None if real is None else real[:, piece]
        for name, *pair in _of_noise(output, wanted[:, piece], got[:, piece], kept):
            sums[name] += pair
    yield from ((name, pair[0], pair[1]) for name, pair in sums.items())
    moved = Tokens.of(output, wanted, got, feed[output.tokens] if output.tokens else None)
    agreeing, positions = _over(np.equal(*moved.choices), real)
    yield figures.AGREEMENT.name, agreeing, positions
    yield figures.DIVERGENCE.name, *_over(moved.divergence, real)
    if output.answers:  # greedy decoding leaves float's way only where it chooses another token
        yield figures.UNCHANGED.name, agreeing == positions, np.ones(len(wanted))
    if output.tokens and wanted.shape[1] > 1:
        both = None if real is None else real[:, 1:] & real[:, :-1]
        for name, loss in zip(
            (FLOAT_PERPLEXITY, figures.PERPLEXITY.name), moved.losses, strict=True
        ):
            yield name, *_over(loss[:, :-1], both)


def _cosines(wanted: Array, got: Array, axis: int) -> Array:
    a, b = wanted.astype(np.float64), got.astype(np.float64)
    lengths = np.linalg.norm(a, axis=axis) * np.linalg.norm(b, axis=axis)
    return np.asarray(np.where(lengths == 0, (a == b).all(axis), (a * b).sum(axis) / lengths))


def _overlaps(chosen: Array, given: Array) -> tuple[Array, Array]:
    """Return the intersection and the union: of what is set, or for each class."""
    if chosen.dtype == bool:
        return _sums(chosen & given), _sums(chosen | given)
    a, b = (each.reshape(len(each), -1).astype(np.int64).clip(0) for each in (chosen, given))
    classes = int(max(a.max(), b.max())) + 1

    def counted(rows: Any) -> Array:
        return np.array([np.bincount(row, minlength=classes) for row in rows])

    both = counted(ours[ours == theirs] for ours, theirs in zip(a, b, strict=True))
    return both, counted(a) + counted(b) - both


def _real_positions(output: Output, values: Array, feed: Feed) -> Array | None:
    if output.padding is None or feed[output.padding].shape != values.shape[:2]:
        return None
    return np.asarray(feed[output.padding] != 0)


def _over(values: Array, real: Array | None) -> tuple[Array, Array]:
    """Return each sample's sum over its real positions, and their number."""
    if real is None or values.shape[:2] != real.shape:
        return _sums(values), np.full(len(values), values[0].size)
    kept = np.broadcast_to(real.reshape(real.shape + (1,) * (values.ndim - 2)), values.shape)
    return _sums(np.where(kept, values, 0)), _sums(kept)


def _sums(values: Array) -> Array:
    return np.asarray(values.sum(axis=tuple(range(1, values.ndim)), dtype=np.float64))
