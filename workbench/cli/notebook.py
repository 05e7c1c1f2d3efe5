"""A notebook about a user's model, which says what it shows and what to do next."""

from typing import Any

import numpy as np
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from workbench.samples import Input

_READING = """\
## Reading the view

The **verdict** comes first: `good`, `doubtful`, `damaged` or `unknown`, with its reasons. Beside it
are the accuracy against the float model, the speed and the size, all measured in the real runtime.

- Switch a pass at the left to see what it is worth.
- **Findings** looks for the cause of a loss, and measures a fix.
- **Trade-off** searches for the fastest recipe within a budget.
- **Save model** writes the file.

The figures rest on what each output is taken for. If the table below has one wrong, say so above,
as in `outputs={"logits": "classes"}`."""

_NEXT = """\
## From code

`bench.run()` is the result that is on screen.

```python
result = bench.run()
print(result.verdict)
result.save("model.int8{suffix}")
result.report("report.html")
```

The course is in this folder: start with [the tour](01_tour.ipynb)."""

_DATA = """\
## The data

*Calibration* samples set the ranges: a hundred or so, like those in deployment. *Evaluation*
samples measure the result: without them, the calibration samples do. Both need the model's own
preprocessing. With labels, top-1 is measured too. With no data, the model gets the formats that
need none, and nothing is measured."""


def notebook(name: str, inputs: list[Input], arguments: dict[str, Any], suffix: str) -> Any:
    """Return a notebook that opens a workbench with these arguments, with data or without."""
    data = {role: arguments.pop(role, None) for role in ("calibration", "evaluation")}
    takes = [f"# It takes {each.name!r}: {each.dtype}, {each.written_shape}." for each in inputs]
    lines = ["import workbench as wb", "", f"model = {arguments.pop('model')!r}", *takes, ""]
    lines += [f"{role} = {value!r}" for role, value in data.items()]
    options = "".join(f", {key}={value!r}" for key, value in arguments.items())
    opening = f"bench = wb.Workbench(model, calibration, evaluation{options})"
    table = "bench.run().accuracy.outputs"
    if not any(data.values()):
        lines += ["", "# For example:", f"# calibration = {_suggestion(inputs)}"]
        table = f"bench.evaluation and {table}"
    cells = [
        new_markdown_cell(f"# Quantizing {_as_text(name)}\n\nRun the cells in order.\n\n{_DATA}"),
        new_code_cell("\n".join(lines)),
        new_code_cell(f"{opening}\nbench"),
        new_markdown_cell(_READING),
        new_code_cell(table),
        new_markdown_cell(_NEXT.format(suffix=suffix)),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return new_notebook(cells=cells, metadata={"kernelspec": kernel})


def _suggestion(inputs: list[Input]) -> str:
    if len(inputs) == 1 and len(inputs[0].shape or ()) == 4:
        return (
            'wb.images("photos", size=224, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))'
        )
    if all(np.dtype(each.dtype).kind in "iub" for each in inputs):
        return 'wb.texts("sentences.txt", "tokenizer.json")'
    return '"calibration.npz"  # an array for each input, with the samples along its first axis'


def _as_text(name: str) -> str:
    """Keep a name from being read as Markdown, HTML or mathematics."""
    return f"`{' '.join(name.replace('`', ' ').split())}`"
