"""What a language model reads and writes, with how far each token moved."""

import re

import numpy as np
import pandas as pd

from workbench.measure.language import Generation
from workbench.widgets.controller import Measured
from workbench.widgets.topics.topic import Json, topic
from workbench.widgets.worker import Urgency

#: The divergences, in nats, at which a token's mark begins to show, and is deepest.
FAINTEST, DEEPEST = 0.003, 1
_IDS = re.compile(r"\s*\[\s*\d{1,18}(\s*,\s*\d{1,18})*\s*\]\s*")


@topic(Urgency.DRAW)
def language(subject: Measured) -> Json | None:
    """Say how many feeds there are to show, or None if it is no language model."""
    if not subject.result.writes:
        return None
    feeds = len(subject.result.baseline.samples) if subject.result.measurable else 0
    return {"feeds": feeds, "scale": (FAINTEST, DEEPEST)}


@topic(Urgency.ESTIMATE)
def tokens(subject: Measured, feed: int) -> Json:
    return marked(subject.result.token_table(feed))


@topic(Urgency.ESTIMATE)
def generation(subject: Measured, prompt: str, tokens: int) -> Json:
    """A prompt that is written as a list of numbers is taken for token ids."""
    ids = _IDS.fullmatch(prompt) and np.array(re.findall(r"\d+", prompt), np.int64)
    return continuations(subject.result.generate(prompt if ids is None else ids, tokens))


def marked(table: pd.DataFrame) -> Json:
    """Return a table's tokens, each with the depth of its mark and its figures in words."""
    divergence = table["divergence"].fillna(np.inf)
    heats = np.log(divergence.clip(FAINTEST, DEEPEST) / FAINTEST) / np.log(DEEPEST / FAINTEST)
    differing = table["float_choice"] != table["quantized_choice"]

    def token(row: Json, heat: float) -> Json:
        ours, theirs = row["float_choice"], row["quantized_choice"]
        choice = f"Both models choose {ours!r}"
        if ours != theirs:
            choice = f"The float model chooses {ours!r}, the quantized one {theirs!r}"
        return {
            "text": row["text"].replace("\n", "↵\n"),
            "heat": round(heat, 2),
            "differs": ours != theirs,
            "detail": f"{row['text']!r}: {row['divergence']:.2g} nats. {choice}.",
        }

    rows = ({str(key): value for key, value in row.items()} for row in table.to_dict("records"))
    summary = f"{divergence.mean():.2g} nats, another choice at {differing.sum()} of {len(table)}"
    return {
        "tokens": list(map(token, rows, heats)),
        "summary": summary if len(table) else "too short for any token to be predicted",
    }


def continuations(generation: Generation) -> Json:
    """Return both texts, each as the part that they share and the rest."""
    (same, rests), first = generation.parted(), generation.tokens["text"].iloc[0]
    gap = " " * (first.startswith(" ") and not generation.reference.startswith(" "))
    return {
        "prompt": generation.prompt + gap,
        "same": same,
        "rests": rests,
        "parting": generation.parting,
        **marked(generation.tokens),
    }
