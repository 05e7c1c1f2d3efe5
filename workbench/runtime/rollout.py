"""From a user's sequences to feeds, for a model with a memory: a state, or a decoder's cache."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from workbench.errors import WorkbenchError
from workbench.graph.graph import Graph
from workbench.graph.interface import SOURCE, SOURCE_MASK
from workbench.io.export import Settings
from workbench.io.load import ModelFile
from workbench.progress import track
from workbench.runtime.decoder import Arrays, Decoder, Run
from workbench.runtime.noise import with_fixed_noise
from workbench.runtime.session import CPU, Provider, Session, side_by_side
from workbench.samples import Input, Samples, load_samples

#: An encoder's input is answered with at most this many tokens.
LONGEST_ANSWER = 64
_OF_ENCODER = SOURCE, SOURCE_MASK


@dataclass(frozen=True)
class Rollout:
    """How a model's feeds follow from one another. For most models, they do not."""

    #: For a streaming model, the input that each output feeds on the next call.
    state: Mapping[str, str] = field(default_factory=dict)
    decoder: Decoder | None = None
    settings: Settings = field(default_factory=Settings)
    #: Where the float model runs.
    providers: Sequence[Provider] = CPU

    @staticmethod
    def of(file: ModelFile, state: Mapping[str, str], providers: Sequence[Provider]) -> "Rollout":
        decoder = None if state else Decoder.of(file.graph)
        settings = file.settings if decoder and decoder.scores_tokens else Settings()
        return Rollout(state, decoder if decoder and decoder.rolled else None, settings, providers)

    def wanted(self, inputs: Sequence[Input], decoder: Decoder | None = None) -> list[Input]:
        """Return a model's inputs, with those marked that the data may leave out."""
        decoder = decoder or self.decoder
        spare = decoder.fillable if decoder else set(self.state.values())
        if decoder and SOURCE in decoder.graph.inputs and not decoder.has_encoder:
            advice = " For a decoder with its encoder, give the folder of both as the model."
            inputs = [replace(x, advice=advice) if x.name in _OF_ENCODER else x for x in inputs]
        return [replace(each, optional=each.name in spare) for each in inputs]

    def load(self, data: object, graph: Graph, role: str, labels: object = None) -> Samples:
        """Return a user's data as whole feeds of a float graph."""
        inputs = self.wanted(inputs_of(graph))
        return self._completed(load_samples(data, inputs, role=role, labels=labels), graph)

    def prompted(self, decoder: Decoder, given: Arrays) -> Arrays:
        """Return the feed from which a decoder goes on: from a prompt, or from its first token."""
        if decoder.tokens in given:
            return decoder.filled(given)
        if self.settings.start is None:
            raise WorkbenchError(
                "No config.json or generation_config.json beside the model has the "
                f"decoder_start_token_id. Put one there, or give {decoder.tokens} in the data."
            )
        return decoder.filled({**given, decoder.tokens: np.array([[self.settings.start]])})

    def _completed(self, samples: Samples, graph: Graph) -> Samples:
        """Add what the data lacks. A state, and an answer to an encoder, are the float model's."""
        inputs, decoder = inputs_of(graph), self.decoder
        if self.state:
            return samples.rebuilt(inputs, self._streamed(samples, inputs, self._open(graph)))
        if decoder is None or len(samples.inputs) == len(inputs):
            return samples
        if decoder.tokens in samples[0]:
            return samples.rebuilt(inputs, map(decoder.filled, samples))
        run, singly, ends = self._open(graph), samples.singly(), self.settings.ends

        def answered(given: Arrays) -> Arrays:
            feed = decoder.continued(run, self.prompted(decoder, given), LONGEST_ANSWER, ends)
            return decoder.start(feed, -1)  # so each token is followed by the model's choice

        answers = side_by_side(answered, singly)
        return singly.rebuilt(inputs, track(answers, "Writing float's answers", len(singly)))

    def _open(self, graph: Graph) -> Run:
        return Session(with_fixed_noise(graph), providers=self.providers)

    def _streamed(self, samples: Samples, inputs: Sequence[Input], run: Run) -> Iterator[Arrays]:
        stream = Stream(samples, lambda: run, self)
        for index in track(range(len(samples)), "Rolling the state"):
            feed = stream.feed(index)
            feed |= {x.name: x.zeros(samples.sizes[index]) for x in inputs if x.name not in feed}
            yield feed
            stream.last = run(feed)


class Stream:
    """A model's outputs for each feed. One with a state must be asked for them in order."""

    def __init__(self, samples: Samples, open_model: Callable[[], Run], rollout: Rollout):
        self._samples, self._open, self._rollout = samples, open_model, rollout
        self.last: Arrays | None = None

    def feed(self, index: int) -> dict[str, np.ndarray]:
        """Return a feed with the model's own state, unless it starts a sequence."""
        last = None if self._samples.starts_sequence(index) else self.last
        state = self._rollout.state.items()
        return self._samples[index] | ({name: last[t] for t, name in state} if last else {})

    def __call__(self, index: int, known: Arrays | None = None) -> Arrays:
        outputs = known or self._run(self.feed(index))
        self.last = outputs if self._rollout.state else None
        return outputs

    def _run(self, feed: Arrays) -> Arrays:
        decoder, run = self._rollout.decoder, self._open()
        return decoder.answers(run, feed) if decoder else run(feed)


def inputs_of(graph: Graph) -> list[Input]:
    """Return what a model must be fed."""
    for name in graph.inputs:
        if not graph.dtype(name):
            raise WorkbenchError(f"The input {name!r} is not a tensor, so it cannot be fed.")
    return [Input(name, graph.numpy_dtype(name), graph.shape(name)) for name in graph.inputs]
