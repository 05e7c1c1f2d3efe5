"""Running a language model as generation does: a prompt, and then more on the cache that it wrote.

A feed here holds a whole sequence, and an empty cache unless the user gave another. So it runs in
one call too, which is all that most measurements inside the model need.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from workbench.graph import interface
from workbench.graph.graph import Array, Graph
from workbench.graph.interface import DECODER, ENCODED, SOURCE, USE_CACHE, USE_ENCODER
from workbench.progress import check

Arrays = Mapping[str, Array]
Run = Callable[[Arrays], Arrays]

#: A merged decoder takes this many tokens of a sequence one at a time.
_STEPS = 16


@dataclass(frozen=True, eq=False)
class Decoder:
    """What a language model's inputs and outputs are for, by Optimum's names."""

    graph: Graph
    #: Its own inputs, of which it may lack the last two.
    tokens: str
    mask: str
    positions: str
    #: For each output that the next call is given, the input that takes it.
    cache: Mapping[str, str]

    @staticmethod
    def of(graph: Graph) -> "Decoder | None":
        """Return a graph as a decoder, if it takes tokens. One that is not `rolled` may be none."""
        start = DECODER if USE_ENCODER in graph.inputs else ""
        names = [start + name for name in (interface.TOKENS, interface.MASK, interface.POSITIONS)]
        if names[0] not in graph.inputs or len(graph.shape(names[0]) or ()) != 2:
            return None
        past = {m[1]: m[0] for m in map(interface.PAST.fullmatch, graph.inputs) if m}
        present = filter(None, map(interface.PRESENT.fullmatch, graph.outputs))
        cache = {m[0]: past[m[1]] for m in present if m[1] in past}
        return Decoder(
            graph, names[0], names[1], names[2], cache | ({ENCODED: SOURCE} if start else {})
        )

    @property
    def has_encoder(self) -> bool:
        return ENCODED in self.cache

    @property
    def takes_cache(self) -> bool:
        return bool(self._past)

    @property
    def hidden(self) -> set[str]:
        """The outputs that are its memory, and no answer."""
        return {t for t in self.graph.outputs if t in self.cache or interface.PRESENT.fullmatch(t)}

    @property
    def rolled(self) -> bool:
        """Whether it has a memory, and a sequence of any length can be cut up for it."""
        graph = self.graph

        def grows(name: str) -> bool:
            return not all(isinstance(size, int) for size in (graph.shape(name) or ())[1:])

        own = graph.inputs[graph.inputs.index(USE_ENCODER) :] if self.has_encoder else graph.inputs
        known = {self.tokens, SOURCE, interface.SOURCE_MASK, *self.fillable}
        unknown = (t for t in own if t not in known and not interface.PAST.fullmatch(t))
        plain = self.mask not in own or len(graph.shape(self.mask) or ()) == 2
        growing = all(map(grows, (self.tokens, *self.cache.values())))
        return bool(self.hidden) and growing and plain and not any(map(grows, unknown))

    @property
    def logits(self) -> str:
        answers = [t for t in self.graph.outputs if t not in self.hidden]
        return interface.LOGITS if interface.LOGITS in answers else answers[0]

    @property
    def scores_tokens(self) -> bool:
        """Whether it scores a vocabulary at each token: by its name, or else by a table's size."""
        shape, graph = self.graph.shape(self.logits) or (), self.graph
        tables = (graph.shape(n.inputs[0]) for n in graph.nodes if n.op == "Gather")
        named = self.logits == interface.LOGITS and self.rolled
        return len(shape) == 3 and (named or any(t and t[0] == shape[2] for t in tables))

    @property
    def fillable(self) -> set[str]:
        """The inputs that `filled` can make up."""
        names = {self.mask, self.positions, interface.CACHE_POSITIONS, USE_CACHE, USE_ENCODER}
        encoder = (self.tokens, interface.MASK, interface.SOURCE_MASK) * self.has_encoder
        return names.union(self.cache.values(), encoder).intersection(self.graph.inputs)

    def filled(self, given: Arrays) -> dict[str, Array]:
        """Return a feed for some tokens, with the masks, positions and cache that it lacks."""
        batch, length = given[self.tokens].shape
        made = {name: self._empty(name, batch) for name in self.cache.values()}
        own = [name for name in self._past if name in given and ".encoder." not in name]
        past = given[own[0]].shape[self._growing_axis(own[0])] if own else 0
        mask = given.get(self.mask, np.ones((batch, past + length)))
        made |= {
            self.mask: mask,
            self.positions: (mask.cumsum(1) - 1).clip(0)[:, -length:],
            interface.CACHE_POSITIONS: np.arange(past, past + length),
            USE_CACHE: np.array([past > 0]),
            USE_ENCODER: np.array([True]),
        }
        if self.has_encoder:
            source = next(given[t] for t in self.graph.inputs if t not in self.fillable)
            seen = given.get(interface.MASK, np.ones((batch, source.shape[-1])))
            made |= {interface.MASK: seen, interface.SOURCE_MASK: seen}
        found, graph = made | dict(given), self.graph
        return {name: np.asarray(found[name], graph.numpy_dtype(name)) for name in graph.inputs}

    def pieces(self, feed: Arrays, prompt: int = 0) -> list[dict[str, Array]]:
        """Return the calls that read a sequence. Each needs what is `carried` from the last.

        After a `prompt` of so many tokens, each is a call of its own.
        """
        cuts = self._cuts(self.length(feed), prompt)
        return [self._piece(feed, start, end) for start, end in pairwise(cuts)]

    def carried(self, outputs: Arrays, earlier: Arrays) -> Arrays:
        """Return the inputs that the next call gets from one that gave these outputs.

        On a cache, a merged decoder gives nothing for the keys and values of its source.
        """
        fresh = {name: outputs[t] for t, name in self.cache.items() if outputs[t].size}
        return {
            **earlier,
            **fresh,
            **({USE_ENCODER: np.array([False])} if self.has_encoder else {}),
        }

    def answers(self, run: Run, feed: Arrays, prompt: int = 0) -> dict[str, Array]:
        """Return a sequence's outputs, but for the cache, as if they came from one call."""
        hidden, pieces, lengths = self.hidden, [], []
        carried: Arrays = {}
        for piece in self.pieces(feed, prompt):
            outputs = run({**piece, **carried})
            carried = self.carried(outputs, carried)
            pieces.append({name: x for name, x in outputs.items() if name not in hidden})
            lengths.append(piece[self.tokens].shape[1])

        def joined(arrays: list[Array]) -> Array:
            along = [np.shape(each)[1:2] for each in arrays] == [(n,) for n in lengths]
            return np.concatenate(arrays, axis=1) if along else arrays[-1]

        return {name: joined([piece[name] for piece in pieces]) for name in pieces[0]}

    def phases(self, run: Run, feed: Arrays) -> tuple[Arrays, Arrays]:
        """Return the feed of a prompt, and that of the token after it."""
        prompt = self._piece(feed, 0, 1) if self.has_encoder else feed
        outputs = run(prompt)
        longer = self._extended(prompt, outputs[self.logits][:, -1:].argmax(-1))
        return prompt, self._next(longer, self.carried(outputs, {}))

    def continued(self, run: Run, feed: Arrays, count: int, ends: Collection[int]) -> Arrays:
        """Return the feed of one sequence with up to `count` more tokens, chosen greedily."""
        carried: Arrays = {}
        for turn in range(count):
            check()
            outputs = run(self._next(feed, carried) if turn else feed)
            token = outputs[self.logits][:, -1:].argmax(-1)
            feed, carried = self._extended(feed, token), self.carried(outputs, carried)
            if token.item() in ends:
                break
        return feed

    def length(self, feed: Arrays) -> int:
        return int(feed[self.tokens].shape[1])

    def start(self, feed: Arrays, count: int) -> Arrays:
        """Return a feed with the tokens `[:count]` alone."""
        return self._piece(feed, 0, len(range(self.length(feed))[:count]))

    @property
    def _past(self) -> list[str]:
        return [name for name in self.cache.values() if name != SOURCE]

    def _cuts(self, length: int, prompt: int) -> list[int]:
        """A merged decoder's branch for a cache may have been traced for one token alone."""
        if not self._past:
            return [0, length]
        if not prompt and USE_CACHE in self.graph.inputs:
            prompt = 1 if self.has_encoder else max(length - _STEPS, 1)
        if prompt:
            return [0, *range(prompt, length + 1)]
        return sorted({0, length // 2, length - 1, length})

    def _piece(self, feed: Arrays, start: int, end: int) -> dict[str, Array]:
        piece, after = dict(feed), self.length(feed) - end
        for name in feed.keys() & {self.tokens, self.positions, interface.CACHE_POSITIONS}:
            piece[name] = feed[name][..., start:end]
        if self.mask in feed:
            piece[self.mask] = feed[self.mask][:, : feed[self.mask].shape[1] - after]
        if start and USE_CACHE in feed:
            piece[USE_CACHE] = np.array([True])
        return piece

    def _next(self, feed: Arrays, carried: Arrays) -> Arrays:
        """Return the call for a feed's last token. Without a cache, that takes them all again."""
        length = self.length(feed)
        return {**self._piece(feed, length - 1 if self._past else 0, length), **carried}

    def _extended(self, feed: Arrays, token: Array) -> Arrays:
        more = {self.tokens: token, self.mask: np.ones_like(token)}
        more |= {
            n: feed[n][..., -1:] + 1
            for n in feed.keys() & {self.positions, interface.CACHE_POSITIONS}
        }
        return {
            name: np.append(array, more[name].astype(array.dtype), -1) if name in more else array
            for name, array in feed.items()
        }

    def _growing_axis(self, name: str) -> int:
        shape = self.graph.shape(name) or ()
        free = [axis for axis, size in enumerate(shape) if not isinstance(size, int)]
        return free[-1]

    def _empty(self, name: str, batch: int) -> Array:
        shape = [size if isinstance(size, int) else batch for size in self.graph.shape(name) or ()]
        shape[self._growing_axis(name)] = 0
        return np.zeros(shape)


def writes_tokens(graph: Graph) -> bool:
    """Tell whether a graph is a language model."""
    decoder = Decoder.of(graph)
    return decoder is not None and decoder.scores_tokens


def scopes_for_each_token(graph: Graph) -> set[str]:
    """Return the scopes that take one token at a time, where reading weights takes the time."""
    if (decoder := Decoder.of(graph)) is None or not decoder.takes_cache:
        return set()
    outermost = {path: graph.scopes[graph.lineage(path)[:2][-1]] for path in graph.scopes}
    return {path for path, scope in outermost.items() if scope.owner != interface.ENCODER}
