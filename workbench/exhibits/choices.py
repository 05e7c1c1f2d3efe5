"""What the models chose: among classes, at each position, or as a text that they wrote."""

from collections.abc import Callable, Sequence

import numpy as np

from workbench.exhibits.contents import SIDES, Passages, Rank, Ranking, Span
from workbench.graph.graph import Array
from workbench.graph.interface import SOURCE_MASK
from workbench.measure.measurement import Measurement
from workbench.measure.outputs.output import Output
from workbench.measure.outputs.tokens import log_shares
from workbench.runtime.decoder import Decoder
from workbench.runtime.rollout import LONGEST_ANSWER
from workbench.samples import Feed

_TOP, _POSITIONS = 5, 200
#: A decoder is given half of a sample, but at most this many tokens, and writes this many.
_PROMPT, _WRITTEN = 128, 32


def ranking(
    output: Output, wanted: Array, got: Array, name: Callable[[int], str], label: int | None
) -> Ranking:
    """Return the likeliest classes of either model, and the right one."""
    ours, theirs = (_probabilities(output, side.ravel()) for side in (wanted, got))
    top = {n for side in (ours, theirs) for n in np.argsort(-side, kind="stable")[:_TOP].tolist()}
    top |= {label} if label in range(len(ours)) else set()
    rows = [
        Rank(name(each), (float(ours[each]), float(theirs[each])), each == label)
        for each in sorted(top, key=lambda each: (-ours[each], each))
    ]
    first, second = (name(int(side.argmax())) for side in (ours, theirs))
    if first == second:
        return Ranking(rows, f"Both choose {first}.")
    return Ranking(rows, f"The float model chooses {first}, and the quantized one {second}.")


def _probabilities(output: Output, scores: Array) -> Array:
    if output.axis is not None:
        return np.exp(log_shares(scores, output.probabilities))
    share = scores if output.probabilities else 1 / (1 + np.exp(-scores.astype(float)))
    return np.concatenate([1 - share, share])


def positions(ours: Sequence[str], theirs: Sequence[str]) -> Passages:
    """Return two rows of choices. Of long ones, a stretch from just before the first change."""
    changed = np.flatnonzero(np.not_equal(ours, theirs)) if ours else np.empty(0, int)
    start = int(np.clip(changed[0] - 10, 0, max(len(ours) - _POSITIONS, 0))) if changed.size else 0
    shown = range(len(ours))[start : start + _POSITIONS]
    texts = {
        side: [Span(row[place], ours[place] != theirs[place]) for place in shown]
        for side, row in zip(SIDES, (ours, theirs), strict=True)
    }
    part = f" Shown are {shown.start} to {shown.stop - 1}." * (len(shown) < len(ours))
    return Passages(texts, f"{len(changed):,} of {len(ours):,} positions differ.{part}")


def written(result: Measurement, decoder: Decoder, sample: Feed) -> Passages:
    """Return what both models write: for an encoder's input, or after the start of a text."""
    given = {n: a for n, a in sample.items() if n not in decoder.fillable or n == SOURCE_MASK}
    ids = given.pop(decoder.tokens, sample[decoder.tokens])
    if not decoder.has_encoder:
        real = ids[0, sample.get(decoder.mask, np.ones_like(ids))[0, -ids.shape[1] :] != 0]
        given = {decoder.tokens: real[None, : min(-(-len(real) // 2), _PROMPT)], **given}
    generation = result.generate(given, LONGEST_ANSWER if decoder.has_encoder else _WRITTEN)
    same, rests = generation.parted()
    texts = {side: [Span(same), Span(rest, True)] for side, rest in zip(SIDES, rests, strict=True)}
    prompt = {"Prompt": [Span(generation.prompt)]} if generation.prompt else {}
    return Passages(prompt | texts, generation.parting)
