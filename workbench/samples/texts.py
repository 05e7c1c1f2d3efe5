"""Sentences as data."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError, listed
from workbench.files import StrPath, located
from workbench.samples.inputs import Feed, Input
from workbench.samples.label_files import LABEL_COLUMNS, Classes, class_numbers, labels_in
from workbench.samples.tables import Row, Table, number, read_table, read_text

_TEXT_COLUMNS = ("text", "texts", "sentence", "sentences", "prompt", "review", "content")
_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?(?<!\.json)")
#: Where a text ends if neither the model nor the tokenizer says: at most encoders' last position.
_LONGEST = 512
#: What each input of a model takes, by a word in its name. The first that fits counts.
_ROLES = {
    "mask": "attention_mask",
    "type|segment": "token_type_ids",
    "position": "position_ids",
    "ids|token": "input_ids",
}


def texts(
    strings_or_file: Iterable[str] | StrPath,
    tokenizer: Any,
    *,
    max_length: int | None = None,
    classes: Classes | None = None,
) -> "Texts":
    """Return texts as data, with a feed for each.

    Args:
        strings_or_file: The texts, a file with one on each line, or a CSV, TSV or JSON Lines file
            with a `text` or `sentence` column, and perhaps a `label`.
        tokenizer: A `tokenizer.json`, its folder, the name of a model on the Hugging Face hub,
            which is downloaded, or a tokenizer of the `tokenizers` or `transformers` library.
        max_length: The most tokens to keep; by default the model's length, the tokenizer's, or 512.
        classes: The classes in the order of the model's outputs, if the labels are names.
    """
    files, labels = [], None
    if isinstance(strings_or_file, str | os.PathLike):
        files.append(located(strings_or_file))
        strings, labels = _read(files[0])
        strings = [each.replace("\N{NO-BREAK SPACE}", " ") for each in strings]  # from editors
    else:
        strings = list(strings_or_file)
    if not strings or not all(isinstance(each, str) for each in strings):
        raise WorkbenchError("wb.texts needs one or more strings, and nothing else.")
    if max_length is not None and (not isinstance(max_length, int) or max_length < 1):
        raise WorkbenchError(f"max_length must be a number of tokens, not {max_length!r}.")
    description = f"texts in {files[0]}" if files else "texts"
    tokenizer = opened_tokenizer(tokenizer, files)
    numbers = None if classes is None else class_numbers(classes)
    return Texts(tuple(strings), labels, tokenizer, max_length, numbers, description, tuple(files))


def opened_tokenizer(tokenizer: Any, files: list[Path]) -> Any:
    """Return a tokenizer in any form that `texts` takes, and add the file that it came from."""
    if isinstance(tokenizer, str | os.PathLike):
        path = located(tokenizer)
        if path.exists() or not (isinstance(tokenizer, str) and _HUB_NAME.fullmatch(tokenizer)):
            files.append(path / "tokenizer.json" if path.is_dir() else path)
            tokenizer = _from_json(read_text(files[-1]), str(files[-1]))
        else:
            tokenizer = _from_hub(tokenizer)
    elif hasattr(fast := getattr(tokenizer, "backend_tokenizer", tokenizer), "to_str"):
        tokenizer = _from_json(fast.to_str(), "The tokenizer")
    elif not callable(tokenizer):
        raise WorkbenchError(
            f"Expected a tokenizer.json, a hub name or a tokenizer, not {type(tokenizer).__name__}."
        )
    return tokenizer


@dataclass(frozen=True, eq=False)
class Texts:
    """Texts that are tokenized when read."""

    strings: tuple[str, ...] = field(repr=False)
    labels: np.ndarray | None = field(repr=False)
    tokenizer: Any = field(repr=False)
    max_length: int | None
    classes: Mapping[str, int] | None = field(repr=False)
    description: str
    files: tuple[Path, ...] = field(repr=False)

    def __len__(self) -> int:
        return len(self.strings)

    @staticmethod
    def fills(given: Input) -> bool:
        """Tell whether an input is for it to fill. Only it knows what is padding."""
        return not given.optional or given.name == "attention_mask"

    def read(self, inputs: Sequence[Input], warnings: list[str]) -> Iterator[Feed]:
        """Yield a feed for each text, padded if the model fixes the length."""
        roles = {each.name: _role(each, len(inputs)) for each in inputs}
        length = next((n for each in inputs if (n := each.fixed(-1))), None)
        own = getattr(self.tokenizer, "truncation", None) or {}
        most = min(filter(None, (self.max_length, length)), default=own.get("max_length", _LONGEST))
        cut = 0
        for tokens, was_cut in self._tokenized(most, length):
            count, cut = len(tokens["input_ids"]), cut + was_cut
            filled = {
                "attention_mask": np.ones(count, np.int64),
                "token_type_ids": np.zeros(count, np.int64),
                "position_ids": np.arange(count),
            } | {key: np.ravel(values) for key, values in tokens.items()}
            yield {name: filled[role] for name, role in roles.items()}
        if cut:
            warnings.append(f"{cut} of {len(self)} texts were cut to {most} tokens.")

    def _tokenized(self, most: int, length: int | None) -> Iterator[tuple[Mapping[str, Any], bool]]:
        if callable(self.tokenizer):
            options = {
                "truncation": True,
                "max_length": most,
                "padding": bool(length) and "max_length",
            }
            yield from ((self.tokenizer(text, **options), False) for text in self.strings)
            return
        tokenizer = _from_json(self.tokenizer.to_str(), "The tokenizer")
        tokenizer.enable_truncation(**(tokenizer.truncation or {}) | {"max_length": most})
        padding: dict[str, Any] = tokenizer.padding or {"pad_id": _pad_id(tokenizer)}
        if length or (padding.get("length") or 0) > most:
            tokenizer.enable_padding(**padding | {"length": length or most})
        for found in map(tokenizer.encode, self.strings):
            tokens = {
                "input_ids": found.ids,
                "attention_mask": found.attention_mask,
                "token_type_ids": found.type_ids,
            }
            yield tokens, bool(found.overflowing)


def _role(given: Input, count: int) -> str:
    for words, role in _ROLES.items():
        if not given.advice and re.search(words, given.name.lower()):
            return role
    if count == 1 and np.dtype(given.dtype).kind in "iu":
        return "input_ids"
    raise WorkbenchError(
        f"wb.texts cannot fill the input {given.name!r}. It gives {listed(_ROLES.values())}."
        f"{given.advice}"
    )


def _pad_id(tokenizer: Any) -> int:
    added = tokenizer.get_added_tokens_decoder().items()
    return next((int(index) for index, token in added if "pad" in token.content.lower()), 0)


def _read(path: Path) -> tuple[list[str], np.ndarray | None]:
    """Return a file's texts, and its labels if it has any."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return _from_table(read_table(path, (*_TEXT_COLUMNS, *LABEL_COLUMNS)))
    if suffix == ".json":
        raise WorkbenchError(f"Give {path} as JSON Lines, with one object on each line: a .jsonl.")
    numbered = enumerate(map(str.strip, read_text(path).split("\n")), 1)
    if not (lines := {place: line for place, line in numbered if line}):
        raise WorkbenchError(f"{path} is empty.")
    if suffix in (".jsonl", ".ndjson"):
        return _from_table(_json_table(path, lines))
    return list(lines.values()), None


def _from_table(table: Table) -> tuple[list[str], np.ndarray | None]:
    column, label = table.named(_TEXT_COLUMNS), table.named(LABEL_COLUMNS)
    if column is None:
        columns = [index for index in range(len(table.names)) if index != label]
        words = [c for c in columns if all(number(cell) is None for cell in table.column(c))]
        if len(words) != 1 or (label is None and len(columns) > 1):
            raise WorkbenchError(
                f"Head the columns of {table.path} `text` and, if it has any, `label`."
            )
        column = words[0]
    for row in table.rows:
        if not row.cells[column]:
            raise table.fault(row, "it has no text.")
    if label is None or not any(table.column(label)):
        return table.column(column), None
    return table.column(column), labels_in(table, label)


def _json_table(path: Path, lines: Mapping[int, str]) -> Table:
    rows = []
    for place, line in lines.items():
        try:
            record = {key.strip().lower(): value for key, value in json.loads(line).items()}
        except (ValueError, AttributeError) as error:
            message = f'{path}, line {place}: expected a JSON object with a "text".'
            raise WorkbenchError(message) from error
        found = (
            next((record[key] for key in keys if record.get(key) is not None), "")
            for keys in (_TEXT_COLUMNS, LABEL_COLUMNS)
        )
        rows.append(Row(place, [str(value).strip() for value in found]))
    return Table(path, ["text", "label"], rows)


def _from_hub(name: str) -> Any:
    from tokenizers import Tokenizer

    try:
        return Tokenizer.from_pretrained(name)
    except Exception as error:  # the hub's errors have no common base
        raise WorkbenchError(
            f"{name} is no file here, and its tokenizer.json did not come from the hub: {error}"
        ) from error


def _from_json(text: str, name: str) -> Any:
    from tokenizers import Tokenizer

    try:
        return Tokenizer.from_str(text)
    except Exception as error:  # which is all that it raises
        raise WorkbenchError(f"{name} is not a tokenizer.json: {error}") from error
