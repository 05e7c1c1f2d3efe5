"""What a language model writes, and how far each token moved."""

from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Any

import numpy as np
import pandas as pd

from workbench.errors import WorkbenchError
from workbench.measure.baseline import Baseline
from workbench.measure.outputs.output import Output
from workbench.measure.outputs.tokens import Tokens
from workbench.measure.spelling import Spelling
from workbench.memo import cached_property
from workbench.runtime.decoder import Arrays, Decoder
from workbench.runtime.rollout import inputs_of
from workbench.samples import load_samples, texts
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

    @property
    def parting(self) -> str:
        """Where they part, in words."""
        if self.parts_at is None:
            return "Both models write the same."
        return f"They part at token {self.parts_at + 1}."

    def parted(self) -> tuple[str, list[str]]:
        """Return the text that both share, in whole tokens, and the rest of each."""
        texts = self.reference, self.quantized
        same = commonprefix(texts)  # noqa: RUF071 - they are no paths
        # Two tokens may begin alike, and a tokenizer may drop the space that starts a text.
        whole = "".join(self.tokens["text"][: self.parts_at])
        same = next((each for each in (whole, whole.lstrip()) if same.startswith(each)), same)
        return same, [text.removeprefix(same) for text in texts]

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
    spelling: Spelling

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
            self.spelling.text(source[0]) if source.dtype.kind in "iu" else "",
            self.spelling.text(ours),
            self.spelling.text(theirs),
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
                "text": self.spelling.in_turn([*ids[0, real[:1]], *tokens[real]]),
                "divergence": moved.divergence[0, real].clip(min=0),
                "float_choice": self.spelling.pieces(first),
                "quantized_choice": self.spelling.pieces(second),
            }
        )

    def _given(self, prompt: Any) -> Arrays:
        if isinstance(prompt, str):
            if self.spelling.tokenizer is None:
                raise WorkbenchError(
                    "A prompt in words needs a tokenizer. Pass tokenizer=, give the data by "
                    "wb.texts, or put a tokenizer.json beside the model."
                )
            prompt = texts([prompt], self.spelling.tokenizer)
        else:
            prompt = [prompt]
        inputs = self.baseline.rollout.wanted(inputs_of(self.baseline.graph), self._decoder)
        samples = load_samples(prompt, inputs, role="prompt")
        if samples.sizes != (1,) or not next(iter(samples[0].values())).size:
            raise WorkbenchError("Expected one prompt, of at least one token.")
        return samples[0]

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
