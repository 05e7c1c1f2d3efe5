"""From token ids to text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from workbench.measure.baseline import Baseline
from workbench.samples.texts import opened_tokenizer


@dataclass(frozen=True)
class Spelling:
    """Without a tokenizer, a token is written as its id."""

    tokenizer: Any = None

    @staticmethod
    def of(baseline: Baseline, given: Any = None) -> "Spelling":
        """Return that of a given tokenizer, or else of the data's, or of one beside the model."""
        data = baseline.evaluation
        if given is None and data and data.provenance.tokenizer is not None:
            return Spelling(data.provenance.tokenizer)
        chosen = baseline.rollout.settings.tokenizer if given is None else given
        return Spelling(None if chosen is None else opened_tokenizer(chosen, []))

    def text(self, ids: Iterable[Any]) -> str:
        numbers = list(map(int, ids))
        if not hasattr(self.tokenizer, "decode"):
            return " ".join(map(str, numbers))
        return str(self.tokenizer.decode(numbers, skip_special_tokens=False))

    def in_turn(self, ids: Sequence[int]) -> list[str]:
        """Return what each token after the first adds. A character goes to its last token."""
        ends = range(1, len(ids) + 1)
        whole = [self.text(ids[:end]).rstrip("\N{REPLACEMENT CHARACTER}") for end in ends]
        return [after[len(before) :] for before, after in pairwise(whole)]

    def pieces(self, ids: Iterable[Any]) -> list[str]:
        """A tokenizer may drop the space that starts a text, so a token is read after another."""
        return [self.text([token] * 2).removeprefix(self.text([token])) for token in ids]
