"""Working out each output's kind, from the graph and from the float model's values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from workbench.errors import WorkbenchError
from workbench.graph.graph import Array, Graph
from workbench.measure.outputs.masks import masked
from workbench.measure.outputs.output import Kind, Output
from workbench.measure.outputs.tail import Tail
from workbench.memo import cached_property
from workbench.runtime.decoder import Decoder
from workbench.samples import Feed

_NAMED_FEATURES = re.compile("embed|feat|hidden|pooler|latent", re.IGNORECASE)
_NAMED_SCORES = re.compile("logit|seg|mask", re.IGNORECASE)
#: What may follow the layer that scores a vocabulary.
_SCORES = None, "Softmax", "LogSoftmax"
#: The least side of a map, length of a sound, width of an embedding and size of a vocabulary.
_SIDE, _LENGTH, _WIDTH, _VOCABULARY = 4, 1024, 8, 32
#: Channels hold values of two kinds if their sizes part by this factor.
_GAP = 16


class Example(NamedTuple):
    """A feed of `size` samples, with what the float model gave."""

    feed: Feed
    size: int
    outputs: Mapping[str, Any]
    labels: Array | None


def infer(
    graph: Graph,
    examples: Sequence[Example],
    given: Mapping[str, str],
    decoder: Decoder | None = None,
) -> list[Output]:
    """Describe each numeric output that `given`, the user's own kinds, does not say to ignore."""
    first = examples[0].outputs
    names = [
        name
        for name in graph.outputs
        if is_numeric(first.get(name)) and given.get(name) != "ignore"
    ]
    if not names:
        raise WorkbenchError("The model has no numeric output whose accuracy could be measured.")
    return [
        _logits(decoder)
        if decoder and name == decoder.logits and given.get(name, "tokens") == "tokens"
        else describe(graph, examples, name, given.get(name))
        for name in dict.fromkeys(names)
    ]


def _logits(decoder: Decoder) -> Output:
    return Output(
        decoder.logits,
        "tokens",
        "it holds a decoder's scores for the vocabulary",
        batch_axis=0,
        axis=2,
        padding=decoder.mask if decoder.mask in decoder.graph.inputs else None,
        tokens=decoder.tokens,
        answers=decoder.has_encoder,
    )


def describe(
    graph: Graph, examples: Sequence[Example], name: str, kind: Any = None, reason: str = ""
) -> Output:
    """Return an output with its layout, as a `kind` or else as the one that it seems."""
    evidence = _Evidence(Tail(graph, name), examples)
    kind, reason = (kind, reason or "you said so") if kind else evidence.kind()
    return evidence.described(kind, reason)


def is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiub"


@dataclass(frozen=True)
class _Evidence:
    tail: Tail
    examples: Sequence[Example]

    def kind(self) -> tuple[Kind, str]:
        if self.tail.selected and self._arrays[0].ndim > 1:
            return "boxes", "its rows are chosen by their scores"
        if self._discrete:
            if self.tail.head not in ("ArgMax", "ArgMin") and self._arrays[0].dtype != bool:
                return "values", "nothing marks it as another kind"
            kind: Kind = "mask" if len(self._sides) >= 2 else "classes"
            return kind, "it holds decisions"
        found = self._map() if self._is_map else self._sound() or self._vectors()
        return found or ("values", "nothing marks it as another kind")

    def _map(self) -> tuple[Kind, str] | None:
        channels, values = self._channels, self._values
        if self._softmax_axis is not None:
            return "mask", "it is a map of probabilities that sum to one"
        decided = np.mean(np.abs(values - 0.5) > 0.4) > 0.8
        if self._probabilities and self.tail.head and (decided or not self._resembles_input):
            return "mask", "it is a map of probabilities"
        named = _NAMED_SCORES.search(self.tail.output)
        if self.tail.linear and (named or (channels not in (1, 3) and self._is_head)):
            return "mask", "it is a map of a last layer's scores"
        if channels in (1, 3) and self._peak:
            return "picture", "it has a picture's shape and range"
        return None

    def _sound(self) -> tuple[Kind, str] | None:
        *others, length = self._shape
        dense = self.tail.layer and not self.tail.convolutional and self._one_shape
        if length < _LENGTH or np.prod(others[1:]) > 2 or dense or not self._values.size:
            return None
        if np.abs(self._values).max() <= 1.5 and abs(self._values.mean()) < self._values.std() / 2:
            return "sound", "it is a long wave between −1 and 1"
        return None

    def _vectors(self) -> tuple[Kind, str] | None:
        tail, width = self.tail, max(self._shape[1:], default=1)
        if width == 1:
            sure = self._probabilities and tail.head
            return ("classes", "it is one probability") if sure else None
        if self._tokens and self._shape[-1] in self._vocabularies and tail.head in _SCORES:
            return "tokens", "it scores the vocabulary at each token"
        if self._softmax_axis is not None:
            return "classes", "it holds probabilities that sum to one"
        vector, wide = np.prod(self._shape[1:]) == width, self._shape[self._feature_axis] >= _WIDTH
        if tail.head == "norm" and (wide or vector):
            return "embedding", "it is normalized"
        if wide and len(self._sides) <= 2 and _NAMED_FEATURES.search(tail.output):
            return "embedding", "it is named as features are"
        if wide and vector and tail.layer and (tail.read_by_a_layer or self._pooled_features):
            return "embedding", "it holds a network's features"
        per_token = len(self._shape) == 3 and (self._tokens or _NAMED_SCORES.search(tail.output))
        if tail.linear and (vector or per_token) and self._values.min(initial=0) < 0:
            if per_token and self._shape[-1] in self._hidden_widths:
                return "embedding", "it holds hidden states"
            return "classes", "it holds a last layer's scores"
        return None

    def described(self, kind: Kind, reason: str) -> Output:
        output = replace(self._bare, kind=kind, reason=reason, probabilities=self._probabilities)
        sequence = {"padding": self._aligned_input("mask"), "tokens": self._tokens}
        match kind:
            case "classes" | "tokens" | "embedding":
                axis = self._softmax_axis or self._feature_axis
                single = (
                    self._discrete or (kind == "classes" and self._shape[axis] == 1) or not axis
                )
                return replace(output, axis=None if single else axis, **sequence)  # type: ignore[arg-type]
            case "mask":
                scores = self._channels > 1 and not (self._discrete or self._probabilities)
                return replace(
                    output, axis=self._softmax_axis or (self._channel_axis if scores else None)
                )
            case "picture":
                return replace(output, peak=self._peak or float(np.ptp(self._values)) or 1)
            case "values" | "boxes":
                usual = self._usual if kind == "values" else None
                return replace(output, usual=usual, narrow=self._narrow(kind == "boxes"))
        return output

    @cached_property
    def _bare(self) -> Output:
        return Output(self.tail.output, "values", "", self._batch_axis, discrete=self._discrete)

    @cached_property
    def _given(self) -> list[Array]:
        return [example.outputs[self.tail.output] for example in self.examples]

    @cached_property
    def _arrays(self) -> list[Array]:
        return [self._bare.by_sample(array) for array in self._given]

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return max(self._arrays, key=np.size).shape

    @property
    def _one_shape(self) -> bool:
        return len({array.shape[1:] for array in self._arrays}) == 1

    @property
    def _discrete(self) -> bool:
        return self._given[0].dtype.kind != "f"

    @cached_property
    def _values(self) -> Array:
        parts = (array[np.isfinite(array) & ~masked(array)] for array in self._given)
        return np.concatenate([part[:: part.size // 2**18 | 1] for part in parts]).astype(float)

    @cached_property
    def _batch_axis(self) -> int | None:
        """The axis that is as long as the feed's batch: by its name, if the model gives it one."""
        graph, sizes = self.tail.graph, [example.size for example in self.examples]
        rank = min(array.ndim for array in self._given)
        fitting = [a for a in range(rank) if [each.shape[a] for each in self._given] == sizes]
        if self.tail.selected:
            return 0 if 0 in fitting and rank > 1 else None
        batches = {(graph.shape(name) or (None,))[0] for name in graph.inputs}
        declared = dict(enumerate(graph.shape(self.tail.output) or ()))
        named = (a for a in fitting if isinstance(declared.get(a), str) and declared[a] in batches)
        return next(named, next((a for a in fitting if a < 2 and a < max(rank - 1, 1)), None))

    @cached_property
    def _probabilities(self) -> bool:
        bounded = self._values.min(initial=0) >= 0 and self._values.max(initial=0) <= 1.01
        return bool(bounded and not self.tail.linear and not self._discrete)

    @cached_property
    def _softmax_axis(self) -> int | None:
        """The axis along which the values, or their exponentials, sum to one."""
        array = max(self._arrays, key=np.size).astype(np.float32)
        if self._discrete or not array.size or not (self._probabilities or array.max() <= 0):
            return None
        shares = array if self._probabilities else np.exp(array)
        axes = (axis for axis in reversed(range(1, array.ndim)) if array.shape[axis] > 1)
        return next((a for a in axes if np.allclose(shares.sum(a), 1, atol=0.02)), None)

    @property
    def _feature_axis(self) -> int:
        """The last axis but for one of a single entry, or a convolution's channels."""
        if self.tail.convolutional and "Transpose" not in self.tail.ops and len(self._shape) > 2:
            return 1
        return max(
            (a for a, size in enumerate(self._shape) if a and size > 1),
            default=len(self._shape) - 1,
        )

    @property
    def _sides(self) -> list[int]:
        return [size for size in self._shape[1:] if size >= _SIDE]

    @property
    def _is_map(self) -> bool:
        """Whether it has two or more axes of places, besides any channels."""
        rank, places = len(self._shape), self._places
        if len(places) < 2 or min(places) < _SIDE:
            return False
        return rank >= 4 or any(
            places == list(x.shape[-2:]) for x in self.examples[0].feed.values() if x.ndim == 4
        )

    @property
    def _channel_axis(self) -> int | None:
        if len(self._shape) < 4:
            return None
        last = "Transpose" in self.tail.ops or not self.tail.convolutional
        return len(self._shape) - 1 if last and self._shape[-1] < self._shape[1] else 1

    @property
    def _channels(self) -> int:
        return 1 if self._channel_axis is None else self._shape[self._channel_axis]

    @property
    def _places(self) -> list[int]:
        return [n for axis, n in enumerate(self._shape) if axis not in (0, self._channel_axis)]

    @property
    def _is_head(self) -> bool:
        """Whether a last convolution narrows its input to a few scores, at the input's own size."""
        layer, graph = self.tail.layer, self.tail.graph
        weight = graph.constants.get(layer.input(1)) if layer and layer.op == "Conv" else None
        if weight is None or weight.shape[0] >= weight.shape[1] or self.tail.read_by_a_layer:
            return False
        shapes = (x.shape for x in self.examples[0].feed.values())
        return "Resize" in self.tail.ops or any(set(self._places) <= set(s) for s in shapes)

    @property
    def _resembles_input(self) -> bool:
        """Whether it has a picture's colours, or follows the pixels that it was made from."""
        made = self._given[0].ravel()
        alike = (x.ravel() for x in self.examples[0].feed.values() if x.size == made.size)
        with np.errstate(all="ignore"):
            return self._channels == 3 or any(np.corrcoef(made, x)[0, 1] > 0.9 for x in alike)

    @property
    def _peak(self) -> float | None:
        """The range of pixels that the values keep to, but for a little overshoot."""
        low, high = np.quantile(self._values, (0.001, 0.999)) if self._values.size else (0, 0)
        ranges = ((0, 1), (-1, 1), (0, 255))
        fitting = (b - a for a, b in ranges if a - b / 4 <= low and b / 8 < high <= 1.25 * b)
        return next(fitting, None)

    @property
    def _pooled_features(self) -> bool:
        return self.tail.pooled and not self.tail.linear and self.tail.head is None

    @property
    def _tokens(self) -> str | None:
        return self._aligned_input(r"^(?!.*(mask|type|segment|position))")

    def _aligned_input(self, pattern: str) -> str | None:
        """Return an input of whole numbers that has one for each of the output's positions."""
        for name, first in self.examples[0].feed.items():
            shapes = zip(self.examples, self._arrays, strict=True)
            aligned = all(a.ndim > 2 and e.feed[name].shape == a.shape[:2] for e, a in shapes)
            whole = first.dtype.kind in "iub" or np.isin(first, (0, 1)).all()
            if aligned and whole and re.search(pattern, name.lower()):
                return name
        return None

    @cached_property
    def _tables(self) -> list[tuple[int, ...]]:
        graph = self.tail.graph
        tables = (graph.constants.get(n.inputs[0]) for n in graph.nodes if n.op == "Gather")
        return [table.shape for table in tables if table is not None and table.ndim == 2]

    @property
    def _vocabularies(self) -> set[int]:
        return {rows for rows, width in self._tables if rows >= _VOCABULARY and rows != width}

    @property
    def _hidden_widths(self) -> set[int]:
        return {width for _, width in self._tables if width >= _WIDTH}

    @property
    def _usual(self) -> Array | None:
        if not self._one_shape or sum(map(len, self._arrays)) < 4 or self._discrete:
            return None
        with np.errstate(all="ignore"):
            return np.asarray(np.concatenate(self._arrays).mean(axis=0, dtype=np.float64))

    def _narrow(self, rows: bool) -> tuple[int, Array] | None:
        """Find scores beside far larger values, as in a detector's boxes and confidences."""
        axes = [a for a, n in enumerate(self._shape) if a > rows and n > 1]
        axes = [a for a in axes if all(each.shape[a] == self._shape[a] for each in self._arrays)]
        if not axes or self._discrete:
            return None
        axis = min(axes, key=self._shape.__getitem__)
        flat = (np.moveaxis(np.where(masked(a), 0, a), axis, 0) for a in self._arrays)
        peaks = np.max(
            [np.abs(a).reshape(len(a), -1).max(1, initial=0) for a in flat if a.size] or [[0]], 0
        )
        narrow, wide = peaks[peaks <= 1.01], peaks[peaks > 1.01]
        if narrow.max(initial=0) < 0.1 or not wide.size or wide.min() < _GAP * narrow.max():
            return None
        return axis, np.flatnonzero(peaks <= 1.01)
