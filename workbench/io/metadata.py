"""What a file says of how it was made, in its `metadata_props`."""

import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace

import onnx

from workbench.formats.grid import Grid
from workbench.graph.graph import Graph

TARGET, RECIPE, CODES = (f"quant_workbench.{key}" for key in ("target", "recipe", "codes"))


def stamped(graph: Graph, target: str, recipe: str, ends: Mapping[str, Grid]) -> Graph:
    """Return a graph that says these, in place of what an earlier file said."""
    header = deepcopy(graph.header)
    entries = {key: text for key, text in entries_of(header).items() if key != CODES}
    entries |= {TARGET: target, RECIPE: recipe}
    if ends:
        codes = {
            name: {"step": float(grid.step), "zero_point": int(grid.zero_point)}
            for name, grid in ends.items()
        }
        entries[CODES] = json.dumps(codes)
    onnx.helper.set_model_props(header, entries)
    return replace(graph, header=header)


def entries_of(model: onnx.ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in model.metadata_props}
