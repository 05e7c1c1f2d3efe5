"""The `workbench` command."""

import io
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from tqdm import tqdm

from workbench import compared, targets
from workbench.bench import Workbench
from workbench.bench import quantize as quantize_once
from workbench.cli import jupyter, summaries
from workbench.cli.data import DataOptions
from workbench.cli.options import GateOptions, Json, RecipeOptions, Target, grouped
from workbench.diagnose import TIME_LIMIT, as_imported
from workbench.errors import WorkbenchError
from workbench.files import located, writable
from workbench.measure.gates import Gates
from workbench.progress import watching
from workbench.project import Objective

app = typer.Typer(
    help="Quantize ONNX models, and see what each pass did.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Model = Annotated[Path, typer.Argument(help="An ONNX file, or a Paddle inference folder.")]
Calibration = Annotated[
    Path | None, typer.Option(help="Samples to choose ranges from, in any form of --evaluation.")
]
Reference = Annotated[Path | None, typer.Option(help="The float original of a quantized model.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
ShowSamples = Annotated[
    int,
    typer.Option(min=0, metavar="N", help="Put the N samples that changed most in the report."),
]


@dataclass(frozen=True)
class Inputs:
    """A model to quantize, with what it is calibrated on."""

    model: Model
    calibration: Calibration = None
    reference: Reference = None

    def arguments(self, data: DataOptions, passes: RecipeOptions) -> dict[str, Any]:
        """Return the arguments of `Workbench`."""
        chosen = {"recipe": passes.chosen(), "cache": passes.cache, "reference": self.reference}
        return {"model": self.model, **chosen, **data.opened(calibration=self.calibration)}


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@grouped
def lab(
    *,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="MODEL", help="A model to open. Other options go to JupyterLab."),
    ] = None,
    calibration: Calibration = None,
    reference: Reference = None,
    data: DataOptions,
    folder: Annotated[Path, typer.Option(help="Where the notebooks go.")] = Path(
        "workbench-notebooks"
    ),
) -> None:
    """Open JupyterLab on the tour, or on a model, with data or before there is any."""
    rest, given = list(arguments or ()), data.described(calibration=calibration)
    given |= {"reference": str(located(reference))} if reference else {}
    if rest and not rest[0].startswith("-"):
        model = Path(rest.pop(0))
        if calibration or data.evaluation:  # bad input is reported here
            Workbench(model, reference=reference, **data.opened(calibration=calibration))
        notebook = jupyter.notebook_for(folder, model, given)
    elif given:
        raise WorkbenchError("Name the model that the data is for: workbench lab MODEL …")
    else:
        notebook = jupyter.copy_course(folder)
    jupyter.launch(notebook, rest)


@app.command()
@grouped
def quantize(
    inputs: Inputs,
    output: Output,
    data: DataOptions,
    gates: GateOptions,
    passes: RecipeOptions,
    measure: Annotated[bool, typer.Option(help="Measure accuracy, latency and kernels.")] = True,
    as_json: Json = False,
) -> None:
    """Quantize a model, and say how it turned out. If a gate is missed, nothing is written."""
    if gates and not measure:
        raise WorkbenchError("A gate needs measurements, so it cannot go with --no-measure.")
    _check_output(output, inputs, data, passes)
    with _progress():
        result = quantize_once(**inputs.arguments(data, passes))
        result.project.writable(output)
        try:
            missed = gates.failures(result) if measure else []
            summary = summaries.summary(result, None if missed else output, measure, missed)
        except WorkbenchError as error:
            if gates:
                raise
            result.save(output)
            raise WorkbenchError(f"Wrote {output}, but cannot measure it. {error}") from error
        if not missed:
            result.save(output)
    _finish(summary, as_json, missed)


@app.command()
@grouped
def compare(
    *,
    original: Annotated[Path, typer.Argument(help="The model to measure against.")],
    other: Annotated[Path, typer.Argument(help="A model with the same inputs and outputs.")],
    data: DataOptions,
    gates: GateOptions,
    target: Target = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write an HTML report here.")
    ] = None,
    show_samples: ShowSamples = 0,
    as_json: Json = False,
) -> None:
    """Measure any ONNX file against its original, as they are, and find where they part."""
    if data.evaluation is None:
        raise WorkbenchError("Give the data to run both models on: --evaluation PATH.")
    with _progress():
        options = data.opened()
        samples, runtime = options.pop("evaluation"), target or targets.DEFAULT
        result = compared.compare(original, other, samples, target=runtime, **options)
        if output:
            result.report(output, samples=show_samples)
        missed = gates.failures(result)
        summary = summaries.summary(result, output, True, missed)
    _finish(summary, as_json, missed)


@app.command()
@grouped
def diagnose(
    inputs: Inputs,
    data: DataOptions,
    gates: GateOptions,
    passes: RecipeOptions,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write the recipe, with the first fix if any."),
    ] = None,
    time_limit: Annotated[float, typer.Option(help="In seconds.")] = TIME_LIMIT,
    as_json: Json = False,
) -> None:
    """Explain why a quantized model is wrong or slow. Each fix is measured."""
    _check_output(output, inputs, data)
    with _progress():
        bench = Workbench(**inputs.arguments(data, passes))
        if output:
            bench.project.baseline.writable(output)
        findings = bench.diagnose(time_limit=time_limit)
        result = bench.run(as_imported(bench.project, bench.recipe))
        missed, summary = gates.failures(result), summaries.of_findings(result, findings)
    if output:
        next(filter(None, findings["fix"]), bench.recipe).save(output)
    _finish(summary, as_json, missed)


@app.command()
@grouped
def tune(
    inputs: Inputs,
    output: Output,
    data: DataOptions,
    gates: GateOptions,
    passes: RecipeOptions,
    time_limit: Annotated[
        float, typer.Option(help="In seconds. Ctrl-C keeps the best so far.")
    ] = 600,
    objective: Annotated[Objective, typer.Option(help="What to make the most of.")] = "speed",
    save_recipe: Annotated[Path | None, typer.Option(help="Write the chosen recipe here.")] = None,
    as_json: Json = False,
) -> None:
    """Write the fastest or smallest model within a budget: --max-drop, --min-sqnr or both."""
    _check_output(output, inputs, data, passes)
    _check_output(save_recipe, inputs, data)
    if save_recipe and save_recipe.resolve() == output.resolve():
        raise WorkbenchError("The model and the recipe need a file each. Change --save-recipe.")
    if gates.max_drop is None and gates.min_sqnr is None:
        raise WorkbenchError("Give a budget: --max-drop, such as 0.01, or --min-sqnr, in dB.")
    with _progress():
        bench = Workbench(**inputs.arguments(data, passes))
        bench.project.writable(output)
        if save_recipe:
            bench.project.baseline.writable(save_recipe)
        result = bench.tune(
            gates.max_drop, min_sqnr=gates.min_sqnr, time_limit=time_limit, objective=objective
        )
        assert result.search is not None
        if result.search.ending == "interrupt" and not result.search.decided:
            raise KeyboardInterrupt
        missed = Gates(min_speedup=gates.min_speedup).failures(result)
        missed += [result.conclusion] * (result.search.ending == "too few samples")
        if not missed:
            result.save(output)
            if save_recipe:
                result.recipe.save(save_recipe)
        summary = summaries.summary(result, None if missed else output, True, missed)
    _finish(summary, as_json, missed)


@app.command()
@grouped
def report(
    inputs: Inputs,
    output: Output,
    data: DataOptions,
    gates: GateOptions,
    passes: RecipeOptions,
    show_samples: ShowSamples = 0,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML file about a quantized model, whether or not it is good."""
    _check_output(output, inputs, data, passes)
    with _progress():
        result = Workbench(**inputs.arguments(data, passes)).run()
        result.report(output, samples=show_samples)
        missed = gates.failures(result)
        summary = summaries.summary(result, output, True, missed)
    _finish(summary, as_json, missed)


@app.command()
def passes(target: Target = None, as_json: Json = False) -> None:
    """List the passes and their options, in running order."""
    _finish(summaries.of_passes(RecipeOptions(target=target).chosen()), as_json)


def _check_output(output: Path | None, *groups: object) -> None:
    """Refuse a file that cannot be written now, and not after minutes of work."""
    named = [located(v) for group in groups for v in vars(group).values() if isinstance(v, Path)]
    folders = any(isinstance(each, Inputs) and each.model.is_dir() for each in groups)
    if output and not (folders and output.is_dir()):  # as for an encoder with its decoder
        writable(output, named)


def _finish(summary: summaries.Summary, as_json: bool, missed: Sequence[str] = ()) -> None:
    print(json.dumps(summaries.finite(summary.data), indent=2) if as_json else summary.text)
    for failure in missed:
        print(f"Failed: {failure}", file=sys.stderr)
    if missed:
        raise typer.Exit(1)


@contextmanager
def _progress() -> Iterator[None]:
    """Show one bar for whatever is being done, if standard error is a terminal."""
    layout = "{desc} {percentage:3.0f}%|{bar:30}| {n}/{total}"
    shown = "Loading"
    with tqdm(total=1, desc=shown, leave=False, disable=None, bar_format=layout, miniters=0) as bar:

        def show(label: str, done: int, total: int) -> None:
            nonlocal shown
            bar.total = max(total, 1)
            bar.update(done - bar.n)
            if label != shown:
                bar.set_description_str(shown := label)

        with watching(show):
            yield


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows would have no "→"
    try:
        app()
    except WorkbenchError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
