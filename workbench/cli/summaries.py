"""What the command line prints: text for people, and plain data for JSON."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from workbench.compared import Compared
from workbench.errors import listed
from workbench.graph.operators import WEIGHTED
from workbench.measure.confirmation import Confirmation
from workbench.measure.verdict import Verdict
from workbench.recipe import Recipe
from workbench.result import Result

_ACCURACY = (
    "metric", "reference", "quantized", "delta", "interval", "agreement", "sqnr", "sqnr_interval",
    "samples", "simulated", "divergence", "perplexity", "unchanged",
)  # fmt: skip
_LATENCY = (
    "float_ms", "prepared_ms", "quantized_ms", "speedup", "interval", "preparing_speedup", "slower",
)  # fmt: skip
_MOST_OUTPUTS = 8


class Summary(NamedTuple):
    text: str
    data: Any


def summary(
    result: Result | Compared, output: Path | None, measure: bool, missed: Sequence[str]
) -> Summary:
    """Describe a result, which went to `output` unless that is None."""
    unmeasured = Verdict("unknown", ["It was not measured."])
    verdict, measure = result.verdict if measure else unmeasured, measure and result.measurable
    accuracy, latency = (result.accuracy, result.latency) if measure else (None, None)
    data: dict[str, Any] = {
        "verdict": asdict(verdict),
        "missed": list(missed),
        "output": output and str(output),
        "target": result.target.name,
        "size": result.size,
        "float_size": result.float_size,
        "warnings": result.warnings if measure else result.notes,
        "accuracy": accuracy
        and {name: getattr(accuracy, name) for name in _ACCURACY}
        | {"outputs": accuracy.outputs.to_dict("records")},
        "latency": latency
        and {name: getattr(latency, name) for name in _LATENCY}
        | {"phases": latency.phases.to_dict("records")},
        "confirmation": _confirmation_data(result.confirmation) if measure else None,
        "pieces": result.pieces if measure else None,
        "kernels": result.kernels.to_dict("records") if measure else None,
    }
    rows = [("verdict", verdict.headline)]
    if verdict.status != "good":  # whose reason is the accuracy, below
        rows += [("", reason) for reason in verdict.reasons]
    if output or isinstance(result, Result):
        rows.append(("wrote", f"{output}, for {result.target.title}" if output else "nothing"))
    rows.append(("weights", f"{result.float_size / 1e6:.3g} → {result.size / 1e6:.3g} MB"))
    if isinstance(result, Result):
        data["formats"] = counts = result.formats["format"].value_counts().to_dict()
        rows.append(("formats", ", ".join(f"{n} {name}" for name, n in counts.items()) or "none"))
    rows += _measurements(result) if measure else []
    notes = [*result.notes, *(accuracy.notes if accuracy else ())]
    if isinstance(result, Compared):
        findings = pd.concat([result.device_findings(), result.parting_layers()])
        data |= {"findings": _findings_data(findings), "layers": result.layers.to_dict("records")}
        rows += [("target", evidence) for evidence in result.device_findings()["evidence"]]
        rows += [("layers", evidence) for evidence in result.parting_layers()["evidence"]]
    else:
        data |= {"recipe": result.recipe.to_python(), "conclusion": result.conclusion}
        if result.conclusion and result.conclusion not in notes:
            rows += [("recipe", result.recipe.to_python()), ("search", result.conclusion)]
    rows += [("warning", note) for note in notes]
    return Summary("\n".join(f"{label:9}{text}" for label, text in rows), data)


def _measurements(result: Result | Compared) -> Iterator[tuple[str, str]]:
    accuracy = result.accuracy
    role = "calibration" if result.on_calibration_data else "evaluation"
    yield "accuracy", f"{accuracy}, on {accuracy.samples} {role} samples"
    for place, each in enumerate(accuracy.by_output[:_MOST_OUTPUTS]):
        yield (
            "" if place else "outputs",
            f"{each.output.name}, taken for {each.output.kind}: {each}",
        )
    if more := accuracy.by_output[_MOST_OUTPUTS:]:
        yield "", f"and {len(more)} more"
    if result.confirmation:
        yield "back end", str(result.confirmation)
    yield "latency", str(result.latency or "not measured, as this target is only simulated")
    if len(result.kernels):
        yield "kernels", _kernels_text(result.kernels)
    if result.pieces is not None:
        left = result.kernels.query("piece == 0")["serves"].unique()
        yield (
            "pieces",
            f"{result.pieces} on the NPU" + f"; on the CPU: {listed(left, 3)}" * bool(len(left)),
        )


def _confirmation_data(found: Confirmation | None) -> dict[str, Any] | None:
    if found is None or found.measured is None:
        return {"failure": found.failure} if found else None
    figures = {name: getattr(found.measured, name) for name in ("samples", "sqnr", "sqnr_interval")}
    return figures | {"simulated_sqnr": found.simulated.sqnr}


def _kernels_text(kernels: pd.DataFrame) -> str:
    products = kernels["kernel"].str.contains("Conv|Gemm|MatMul|FullyConnected")
    weighted = kernels[kernels["op"].isin(WEIGHTED) & products]
    text = f"{weighted['integer'].sum()} of {len(weighted)} weighted operators run in integers"
    rest = list(weighted.loc[~weighted["integer"], "node"])
    return f"{text}; in float: {listed(rest, 3)}" if rest else text


def of_findings(result: Result, findings: pd.DataFrame) -> Summary:
    text = f"Verdict: {result.verdict}\n\n{_findings_text(findings)}"
    return Summary(text, _findings_data(findings))


def of_passes(recipe: Recipe) -> Summary:
    return Summary(_passes_text(recipe), _passes_data(recipe))


def _findings_text(findings: pd.DataFrame) -> str:
    blocks = []
    for rank, finding in enumerate(findings.to_dict("records"), 1):
        lines = [finding["evidence"]]
        lines += [f"Nodes: {listed(finding['nodes'])}"] if finding["nodes"] else []
        lines += [finding["advice"]]
        lines += [f"Measured: {finding['verdict']}"] if finding["verdict"] else []
        body = [
            textwrap.fill(line, 100, initial_indent="   ", subsequent_indent="   ")
            for line in lines
        ]
        body += [f"   Fix: {finding['fix'].to_python()}"] if finding["fix"] else []
        blocks.append("\n".join([f"{rank}. {finding['cause']} ({finding['severity']})", *body]))
    return "\n\n".join(blocks) or "No findings."


def _findings_data(findings: pd.DataFrame) -> list[dict[Any, Any]]:
    return [
        row | {"fix": row["fix"] and row["fix"].to_python()} for row in findings.to_dict("records")
    ]


def _passes_text(recipe: Recipe) -> str:
    lines, stage = [], ""
    for each in recipe.passes:
        if each.stage != stage:
            lines.append(f"\n{(stage := each.stage).upper()}")
        lines.append(
            f"  {each.name:18} {'on ' if recipe.is_enabled(each.name) else 'off'}  {each.summary}"
        )
        lines += [f"{'':26}{o.name}={o.value!r}: {o.help}" for o in each.options()]
    return "\n".join(lines).lstrip()


def _passes_data(recipe: Recipe) -> list[dict[str, Any]]:
    return [
        {
            "name": each.name,
            "stage": each.stage,
            "enabled": recipe.is_enabled(each.name),
            "summary": each.summary,
            "options": {option.name: option.value for option in each.options()},
        }
        for each in recipe.passes
    ]


def finite(data: Any) -> Any:
    """Replace NaN and infinities, which JSON lacks, with None."""
    if isinstance(data, dict):
        return {key: finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [finite(value) for value in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data
