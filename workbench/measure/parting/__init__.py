"""Where two graphs that were made apart, as by two tools, come to differ."""

from workbench.measure.parting.layers import Parting

__all__ = ["Parting"]
