"""Everything that the page can ask about a setting. Importing a module registers its topics."""

from workbench.widgets.topics import (  # noqa: F401
    budget,
    diff,
    findings,
    inspector,
    measurements,
    netron,
    outputs,
    scales,
    tokens,
    tradeoff,
    written,
)
from workbench.widgets.topics.topic import TOPICS, deflated, plain, sendable

__all__ = ["TOPICS", "deflated", "plain", "sendable"]
