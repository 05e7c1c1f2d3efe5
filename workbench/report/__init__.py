"""Results as HTML: cards for a notebook, and one self-contained file for a colleague."""

from workbench.report.page import write
from workbench.widgets.cards import generation_html, recipe_html, result_html, step_html

__all__ = ["generation_html", "recipe_html", "result_html", "step_html", "write"]
