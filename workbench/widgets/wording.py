"""Measurements and changes of recipe, in the few words that a header has room for."""

import math
from typing import NamedTuple

import pandas as pd

from workbench.graph.operators import WEIGHTED
from workbench.measure.accuracy import Accuracy
from workbench.measure.confirmation import Confirmation
from workbench.measure.latency import ANSWER, Latency
from workbench.measure.measurement import Measurement
from workbench.measure.outputs.figures import DIVERGENCE, PERPLEXITY, SQNR, UNCHANGED
from workbench.passes.options import Option
from workbench.recipe import Recipe


class Headline(NamedTuple):
    label: str
    value: str
    detail: str
    help: str = ""
    #: Whether it is measurably worse than float.
    bad: bool = False


def accuracy_headline(accuracy: Accuracy) -> Headline:
    written, figure = accuracy.format, accuracy.figure
    label = figure.title + ", simulated" * accuracy.simulated
    help = f"{accuracy}, on {accuracy.samples} samples. Intervals are 95%."
    beside = _beside(accuracy)
    if accuracy.against_float:
        value, low, high = accuracy.estimate
        shown = "exact" if value == math.inf else f"{written(value)}{figure.unit}"
        detail = "against float" if low == high else f"{written(low)} to {written(high)}"
        bad = figure.limits is not None and figure.worse(value, figure.limits[0])
        return Headline(label, signs(shown), signs(detail + beside), help, bad)
    change, spread = accuracy.change.split("; ")
    return Headline(
        label,
        signs(f"{written(accuracy.reference)} → {written(accuracy.quantized)}"),
        signs(f"{change} ({spread}){beside}"),
        help,
        bad=accuracy.drop_interval[0] > 0,
    )


def _beside(accuracy: Accuracy) -> str:
    """Return the figure that is given second. The SQNR of a language model's scores says little."""
    if accuracy.unchanged is not None and accuracy.figure is not UNCHANGED:
        return f", {accuracy.unchanged:.0%} of answers unchanged"
    if accuracy.perplexity and accuracy.figure is not PERPLEXITY:
        return ", perplexity {:.4g} → {:.4g}".format(*accuracy.perplexity)
    if accuracy.divergence is not None and accuracy.figure is not DIVERGENCE:
        return f", divergence {accuracy.divergence:.3g} nats"
    return "" if accuracy.figure is SQNR else f", SQNR {decibels(accuracy.worst_sqnr)}"


def output_rows(accuracy: Accuracy) -> list[dict[str, str]]:
    """Return what each output is taken for, and its figures."""
    return [
        {
            "name": each.output.name,
            "kind": each.output.kind,
            "reason": each.output.reason,
            "figure": str(each) + f", another length in {each.resized:.0%}" * bool(each.resized),
            "sqnr": signs(decibels(each.sqnr.value)) if each.sqnr else "",
        }
        for each in accuracy.by_output
    ]


def confirmation_headline(found: Confirmation) -> Headline:
    """It stands in the place of the latency, which an emulator cannot give."""
    label, help = "In the back end, not timed", f"{found.runtime}'s own back end: {found}."
    if (measured := found.measured) is None:
        return Headline(label, "does not run", found.failure, found.failure, bad=True)
    spread = "{:.1f} to {:.1f}".format(*measured.sqnr_interval)
    detail = f"{spread} on {measured.samples} samples; simulated {found.simulated.worst_sqnr:.1f}"
    return Headline(
        label, signs(decibels(measured.worst_sqnr)), signs(detail), help, any(found.flaws())
    )


def latency_headline(latency: Latency | None) -> Headline:
    if latency is None:
        return Headline("Latency", "not timed", "this target is only simulated")
    if latency.by_phase:
        return _phases_headline(latency)
    (low, high), speedup = latency.interval, latency.speedup
    if low <= 1 <= high:
        value, spread = "no measurable change", f"{low:.2f} to {high:.2f}×"
    elif speedup > 1:
        value, spread = f"{speedup:.2f}× faster", f"{low:.2f} to {high:.2f}×"
    else:
        value, spread = f"{1 / speedup:.2f}× slower", f"{1 / high:.2f} to {1 / low:.2f}×"
    detail = f"{latency.float_ms:.3g} → {latency.quantized_ms:.3g} ms ({spread})"
    if latency.prepared_ms is not None:
        beaten = "but slower than " * (latency.slower and high >= 1)
        detail += f"; {beaten}prepared float{',' * bool(beaten)} {latency.preparing_speedup:.2f}×"
    note = "A first estimate." if latency.provisional else "Intervals are 95%."
    return Headline("Latency", value, detail, f"{latency}. {note}", latency.slower)


def _phases_headline(latency: Latency) -> Headline:
    """A language model's prompt and its tokens are bound by different things, so both are given."""
    phases = latency.by_phase
    return Headline(
        "Speed against float",
        ", ".join(f"{name} {each.speedup:.2f}×" for name, each in phases.items()),
        ", ".join(f"{n} {_ms(e.float_ms)} → {_ms(e.quantized_ms)} ms" for n, e in phases.items()),
        f"A prompt and {ANSWER} tokens: {latency}. Intervals are 95%.",
        bad=any(each.interval[1] < 1 for each in phases.values()),
    )


def _ms(time: float) -> str:
    return f"{time:.3g}" if time < 999 else f"{time:.0f}"


def size_headline(result: Measurement) -> Headline:
    return Headline(
        "Size",
        _bytes(result.size),
        f"from {_bytes(result.float_size)}",
        bad=result.size > result.float_size,
    )


def coverage_headline(result: Measurement) -> Headline:
    if (kernels := result.kernels).empty:
        return Headline("Integer layers", "unknown", "no kernel was read back")
    if (pieces := result.pieces) is not None:
        nodes = by_node(kernels[kernels["node"] != ""])
        left, floats = (nodes["piece"] == 0).sum(), (~nodes["integer"] & (nodes["piece"] > 0)).sum()
        detail = f"of {len(nodes)} nodes, {left} on the CPU and {floats} in float"
        help = "Each piece is a graph on the NPU. Between two of them, tensors go back to the CPU."
        return Headline(
            "On the NPU", f"{pieces} piece" + "s" * (pieces != 1), detail, help, bool(left)
        )
    layers = by_node(kernels[kernels["op"].isin(WEIGHTED)])["integer"]
    ran = f"{kernels['integer'].sum()} of all {len(kernels)} kernels"
    help = "Convolutions and matrix products that the runtime really ran in integers."
    return Headline("Integer layers", f"{layers.sum()} of {len(layers)}", ran, help)


def by_node(kernels: pd.DataFrame) -> pd.DataFrame:
    """Return each node's time, and whether it computes in integers, whatever converts around it."""
    own = kernels.assign(node=kernels["serves"], integer=kernels["integer"].astype(bool))
    grouped = own.groupby("node", as_index=False)
    return grouped.agg({"integer": "any", "ms": "sum", "piece": "min"})


def recipe_change(old: Recipe, new: Recipe) -> str:
    """Say how to get from one recipe to another, or return "" if they are the same."""
    parts = [f"target {new.target}"] if old.target != new.target else []
    old = old.with_target(new.target)
    known = {each.name: each for each in old.passes}
    for each in new.passes:
        if each.name not in known:
            parts.append(f"{each.name} added")
            continue
        before = {option.name: option.value for option in known[each.name].options()}
        on = new.is_enabled(each.name)
        words = [] if on == old.is_enabled(each.name) else ["on" if on else "off"]
        words += [_option(o) for o in each.options() if o.value != before.get(o.name)]
        if words:
            parts.append(f"{each.name} {', '.join(words)}")
    parts += [f"{name} removed" for name in known.keys() - {each.name for each in new.passes}]
    return "; ".join(parts)


def _option(option: Option) -> str:
    value = option.value
    if isinstance(value, dict):
        value = [f"{name}: {choice}" for name, choice in value.items()]
    if isinstance(value, list):
        value = value[0] if len(value) == 1 else f"{len(value)} names" if value else "none"
    return f"{option.name} = {value}"


def decibels(value: float) -> str:
    return "exact" if value == math.inf else f"{value:.1f} dB"


def signs(numbers: str) -> str:
    """Write numbers with real minus signs."""
    return numbers.replace("-", "−")


def _bytes(size: int) -> str:
    value, unit = (size / 1e6, "MB") if size >= 1e6 else (size / 1e3, "kB")
    return f"{value:.3g} {unit}" if value < 999 else f"{value:.0f} {unit}"
