"""The live view, and each of its panels as a widget of its own."""

from workbench.widgets.panel import (
    Findings,
    Graph,
    Inspector,
    Layers,
    Netron,
    Outputs,
    Passes,
    Scales,
    Tokens,
    TradeOff,
    View,
)

__all__ = [
    "Findings",
    "Graph",
    "Inspector",
    "Layers",
    "Netron",
    "Outputs",
    "Passes",
    "Scales",
    "Tokens",
    "TradeOff",
    "View",
]
