"""Figures of a result's tables. None uses pyplot, so any thread may draw one."""

from workbench.plots.budget import error_budget
from workbench.plots.network import kernels, layers, scales
from workbench.plots.outputs import outputs
from workbench.plots.settings import ablation, tradeoff
from workbench.plots.tensor import channels, histogram

__all__ = [
    "ablation",
    "channels",
    "error_budget",
    "histogram",
    "kernels",
    "layers",
    "outputs",
    "scales",
    "tradeoff",
]
