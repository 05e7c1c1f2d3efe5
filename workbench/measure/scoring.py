"""What is measured on one model: its outputs' kinds, the labels' task, and the leading metric."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError
from workbench.graph.graph import Array, Graph
from workbench.measure.outputs import figures
from workbench.measure.outputs.figures import LABELLED, OF_KIND, SQNR, Figure
from workbench.measure.outputs.kinds import Example, describe
from workbench.measure.outputs.labelled import Task, find_task
from workbench.measure.outputs.output import KINDS, Output
from workbench.measure.outputs.tallies import tallies
from workbench.samples import Samples

#: An output's name, and what is counted for it.
Key = tuple[str, str]

#: What is counted for the float model, against the labels.
FLOAT = "float"


@dataclass(frozen=True)
class OwnMetric:
    """A user's function of all the outputs."""

    function: Callable[..., Any]
    higher_is_better: bool = True

    @property
    def figure(self) -> Figure:
        name = getattr(self.function, "__name__", "metric").replace("<lambda>", "metric")
        return Figure(name, higher_is_better=self.higher_is_better)

    def __call__(self, outputs: list[Any], labels: Any, reference: list[Any]) -> float:
        try:
            names = list(inspect.signature(self.function).parameters)
        except ValueError:  # compiled, and with no signature
            names = []
        if "reference" not in names:
            value = self.function(outputs, labels)
        elif "labels" in names or names.index("reference") > 1:
            value = self.function(outputs, reference=reference, **{self._second(names): labels})
        else:
            value = self.function(outputs, reference=reference)
        if np.ndim(value) or np.asarray(value).dtype.kind not in "fiub":
            raise WorkbenchError(f"The metric must return one number, not {value!r}.")
        return float(value)

    @staticmethod
    def _second(names: list[str]) -> str:
        return "labels" if "labels" in names else names[1]


@dataclass(frozen=True)
class Scoring:
    """Everything that is counted for each feed, and which figure leads."""

    outputs: Sequence[Output]
    task: Task | None = None
    own: OwnMetric | None = None
    #: The built-in metric that the user named, if it needs no labels.
    named: Figure | None = None
    notes: tuple[str, ...] = ()
    #: Whether the SQNR of a language model's scores is its divergence, as noise that is as bad.
    in_effect: bool = False

    @property
    def lead(self) -> tuple[Output, Figure]:
        """The output and the figure that speak for the model, if the user has no function."""
        if self.task:
            return self.task.output, self.task.figure
        suited = [each for each in self.outputs if self.named in OF_KIND[each.kind]]
        output = min(suited or self.outputs, key=lambda each: KINDS.index(each.kind))
        return output, self.named or OF_KIND[output.kind][0]

    def count(self, example: Example, actual: Mapping[str, Any]) -> dict[Key, Array]:
        """Return `[sample, (numerator, denominator), class]` of everything that is counted."""
        feed, size, expected, labels = example
        with np.errstate(all="ignore"):
            found = tallies(self.outputs, feed, expected, actual)
            counts = {(output.name, name): pair for output, (name, *pair) in found}
            for (name, counted), (nats, positions) in list(counts.items()):
                if self.in_effect and counted == figures.DIVERGENCE.name:
                    noise = nats * figures.as_noise(figures.DIVERGENCE, 1) ** 2
                    counts[name, SQNR.name] = [noise.clip(min=0), positions]
            if self.task and labels is not None:
                counts |= _against_labels(self.task, labels, expected, actual)
        return {key: _for_each_sample(pair, size) for key, pair in counts.items()}


def scoring_for(
    graph: Graph,
    outputs: Sequence[Output],
    examples: Sequence[Example],
    samples: Samples,
    metric: Figure | OwnMetric | None,
) -> Scoring:
    """Settle what is measured, given the outputs as they seem without labels."""
    if isinstance(metric, OwnMetric):
        return Scoring(outputs, own=metric)
    if metric and metric not in LABELLED:
        return Scoring(_suited_to(metric, graph, outputs, examples), named=metric)
    if samples.labels is None:
        if metric:
            raise WorkbenchError(f"The metric {metric.name} needs labels.")
        return Scoring(outputs)
    of_texts = samples.labels.ndim == 1 and not metric  # such as a review's, and no next token
    labelled = [each for each in outputs if not (of_texts and each.kind == "tokens")]
    if not labelled or (task := find_task(labelled, examples, samples, metric)) is None:
        return Scoring(outputs, notes=("The labels were not used, as no output holds classes.",))
    output = task.output
    if task.figure is not figures.RMSE and output.kind not in ("classes", "mask", "tokens"):
        values = output.by_sample(examples[0].outputs[output.name])
        kind = "mask" if sum(n > 1 for n in output.decisions(values).shape[1:]) > 1 else "classes"
        output = replace(
            describe(graph, examples, output.name, kind, "the labels fit it"), axis=output.axis
        )
    outputs = [output if each.name == output.name else each for each in outputs]
    return Scoring(outputs, replace(task, output=output), notes=tuple(filter(None, [task.note])))


def _suited_to(
    metric: Figure, graph: Graph, outputs: Sequence[Output], examples: Sequence[Example]
) -> Sequence[Output]:
    """Take the first output for the kind that a metric needs, unless one is of that kind."""
    kinds = [kind for kind in KINDS if metric in OF_KIND[kind]]
    if metric is not SQNR and not any(each.kind in kinds for each in outputs):
        first = describe(graph, examples, outputs[0].name, kinds[0], f"the metric is {metric.name}")
        outputs = [first, *outputs[1:]]
    if metric is figures.PERPLEXITY and not any(o.kind == "tokens" and o.tokens for o in outputs):
        raise WorkbenchError("Perplexity needs an input of tokens, and logits for each of them.")
    if metric is figures.UNCHANGED and not any(each.answers for each in outputs):
        raise WorkbenchError("The metric unchanged needs an encoder with its decoder.")
    return outputs


def _against_labels(
    task: Task, labels: Array, expected: Mapping[str, Any], actual: Mapping[str, Any]
) -> dict[Key, Any]:
    name = task.output.name
    wanted, got = (task.output.by_sample(side[name]) for side in (expected, actual))
    targets = task.targets(labels, wanted)
    ours = task.tally(wanted, targets)
    theirs = (
        task.tally(got.reshape(wanted.shape), targets)
        if got.size == wanted.size
        else (0 * ours[0], ours[1])
    )
    return {(name, FLOAT): ours, (name, task.figure.name): theirs}


def _for_each_sample(pair: Any, size: int) -> Array:
    """Where the output has no axis of samples, they share its sums equally."""
    sums = np.stack([np.asarray(each, np.float64) for each in pair], axis=1)
    sums = sums.reshape(len(sums), 2, -1) if sums.size else np.zeros((1, 2, 1))
    return (
        sums if len(sums) == size else np.repeat(sums.sum(0, keepdims=True) / max(size, 1), size, 0)
    )
