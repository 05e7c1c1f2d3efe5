"""What a language model writes, and how far each token moved."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from workbench.errors import WorkbenchError
from workbench.graph.graph import Array
from workbench.measure.baseline import Baseline
from workbench.measure.outputs.output import Output
from workbench.measure.outputs.tokens import Tokens
from workbench.memo import cached_property
from workbench.runtime.decoder import Arrays, Decoder
from workbench.runtime.rollout import inputs_of
from workbench.samples import load_samples, texts
from workbench.samples.texts import opened_tokenizer
from workbench.targets.base import Runner


@dataclass(frozen=True)
class Generation:
    """Both models' greedy continuations of a prompt. Without a tokenizer, texts are token ids."""

    prompt: str
    reference: str
    quantized: str
    #: The place of the first token that differs, or None if none does.
    parts_at: int | None
    #: Those of the float model and of the other, as token ids.
    ids: tuple[list[int], list[int]] = field(repr=False)
    #: The float model's continuation, as `token_table` gives a sample.
    tokens: pd.DataFrame = field(repr=False, compare=False)

    def __str__(self) -> str:
        parting = "the same" if self.parts_at is None else f"they part at token {self.parts_at + 1}"
        return f"float:     {self.reference!r}\nquantized: {self.quantized!r}\n({parting})"

    def _repr_html_(self) -> str:
        from workbench.report import generation_html

        return generation_html(self)


@dataclass(frozen=True)
class Writing:
    """Has the float model and another read and write."""

    baseline: Baseline
    run: Runner
    given_tokenizer: Any = None

    def generate(self, prompt: Any, count: int) -> Generation:
        if not isinstance(count, int) or count < 1:
            raise WorkbenchError(f"Expected 1 or more tokens to generate, not {count!r}.")
        decoder, rollout, given = self._decoder, self.baseline.rollout, self._given(prompt)
        feed = rollout.prompted(decoder, given)
        start, ends = feed[decoder.tokens].shape[1], rollout.settings.ends
        feeds = [decoder.continued(run, feed, count, ends) for run in (self._exact, self.run)]
        ours, theirs = (each[decoder.tokens][0, start:].tolist() for each in feeds)
        differing = (n for n, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
        source = next(iter(given.values()))
        table = self._table(decoder.start(feeds[0], -1), start, ours[-1])
        return Generation(
            self._text(source[0]) if source.dtype.kind in "iu" else "",
            self._text(ours),
            self._text(theirs),
            next(differing, None),
            (ours, theirs),
            table.tail(len(ours)).reset_index(drop=True),
        )

    def sample(self, feed: int) -> pd.DataFrame:
        samples = self.baseline.samples
        if feed not in range(len(samples)):
            raise WorkbenchError(f"Expected a feed from 0 to {len(samples) - 1}, not {feed!r}.")
        return self._table(samples[feed])

    def _table(self, feed: Arrays, prompt: int = 0, last: int | None = None) -> pd.DataFrame:
        """Each token gets the figures of the position before it, where it was to be chosen."""
        decoder = self._decoder
        ids = feed[decoder.tokens][:1]
        logits = (
            decoder.answers(run, feed, prompt)[decoder.logits][:1]
            for run in (self._exact, self.run)
        )
        moved = Tokens.of(Output(decoder.logits, "tokens", ""), next(logits), next(logits), None)
        if last is None and decoder.has_encoder:
            last = moved.choices[0][0, -1]
        tokens = np.append(ids[0, 1:], [] if last is None else [last]).astype(int)
        mask = feed.get(decoder.mask, np.ones_like(ids))[0, -ids.shape[1] :]
        real = np.flatnonzero((mask * np.append(mask[1:], 1))[: len(tokens)])
        first, second = (choice[0, real] for choice in moved.choices)
        return pd.DataFrame(
            {
                "token": tokens[real],
                "text": self._in_turn([*ids[0, real[:1]], *tokens[real]]),
                "divergence": moved.divergence[0, real].clip(min=0),
                "float_choice": self._pieces(first),
                "quantized_choice": self._pieces(second),
            }
        )

    def _given(self, prompt: Any) -> Arrays:
        if isinstance(prompt, str):
            if self._tokenizer is None:
                raise WorkbenchError(
                    "A prompt in words needs a tokenizer. Pass tokenizer=, give the data by "
                    "wb.texts, or put a tokenizer.json beside the model."
                )
            prompt = texts([prompt], self._tokenizer)
        else:
            prompt = [prompt]
        inputs = self.baseline.rollout.wanted(inputs_of(self.baseline.graph), self._decoder)
        samples = load_samples(prompt, inputs, role="prompt")
        if samples.sizes != (1,) or not next(iter(samples[0].values())).size:
            raise WorkbenchError("Expected one prompt, of at least one token.")
        return samples[0]

    def _text(self, ids: Any) -> str:
        numbers = list(map(int, ids))
        if self._tokenizer is None:
            return " ".join(map(str, numbers))
        return str(self._tokenizer.decode(numbers, skip_special_tokens=False))

    def _in_turn(self, ids: list[int]) -> list[str]:
        """Return what each token after the first adds. A character goes to its last token."""
        ends = range(1, len(ids) + 1)
        whole = [self._text(ids[:end]).rstrip("\N{REPLACEMENT CHARACTER}") for end in ends]
        return [after[len(before) :] for before, after in pairwise(whole)]

    def _pieces(self, ids: Array) -> list[str]:
        """A tokenizer may drop the space that starts a text, so a token is read after another."""
        if self._tokenizer is None:
            return [f" {token}" for token in ids]
        return [self._text([token] * 2).removeprefix(self._text([token])) for token in ids]

    @cached_property
    def _decoder(self) -> Decoder:
        if (decoder := self.baseline.decoder) is None:
            raise WorkbenchError(
                "That needs a language model: one that takes input_ids, and scores the vocabulary "
                "at each token."
            )
        return decoder

    @cached_property
    def _exact(self) -> Runner:
        return self.baseline.reference()

    @cached_property
    def _tokenizer(self) -> Any:
        data = self.baseline.evaluation
        found = self.given_tokenizer, data and data.provenance.tokenizer
        chosen = (t for t in (*found, self.baseline.rollout.settings.tokenizer) if t is not None)
        return next((opened_tokenizer(each, []) for each in chosen), None)
