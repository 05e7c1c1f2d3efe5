"""What became of each token's scores. They are as many as a vocabulary, so a few go at a time."""

from typing import NamedTuple

import numpy as np

from workbench.graph.arrays import pieces
from workbench.graph.graph import Array
from workbench.measure.outputs.output import Output


class Tokens(NamedTuple):
    """Each as `[sample, position]`, and in pairs for the float model and the other."""

    #: The KL from float, in nats.
    divergence: Array
    choices: tuple[Array, Array]
    #: The negative log probability of the token that follows, where one does.
    losses: tuple[Array, Array]

    @staticmethod
    def of(output: Output, wanted: Array, got: Array, ids: Array | None) -> "Tokens":
        sides = [np.moveaxis(side, output.axis or -1, -1) for side in (wanted, got)]
        shape = sides[0].shape[:-1]
        rows = [side.reshape(-1, side.shape[-1]) for side in sides]
        following = np.zeros(shape, int) if ids is None else np.roll(ids, -1, axis=1).astype(int)
        following, found = following.reshape(-1, 1), np.empty((5, len(rows[0])))
        for piece in pieces(*rows[0].shape):
            ours, theirs = (log_shares(side[piece], output.probabilities) for side in rows)
            terms = np.where(ours > -1e3, np.exp(ours) * (ours - theirs), 0)
            found[0, piece] = terms.sum(-1, np.float64)
            for side, logs in enumerate((ours, theirs)):
                found[1 + side, piece] = logs.argmax(-1)
                found[3 + side, piece] = -np.take_along_axis(logs, following[piece], -1)[:, 0]
        divergence, first, second, *losses = found.reshape(-1, *shape)
        return Tokens(divergence, (first.astype(int), second.astype(int)), (losses[0], losses[1]))


def log_shares(scores: Array, probabilities: bool) -> Array:
    """Return log probabilities along the last axis."""
    scores = np.log(scores, dtype=np.float32) if probabilities else scores.astype(np.float32)
    scores -= scores.max(-1, keepdims=True)
    scores -= np.log(np.exp(scores).sum(-1, np.float64, keepdims=True)).astype(np.float32)
    return np.asarray(scores)
