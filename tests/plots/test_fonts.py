import io
import os
import warnings

import pandas as pd
import pytest
from matplotlib.text import Text

from workbench import plots
from workbench.plots import fonts


def labels(name):
    """Draw a name, and return the figure's texts. A glyph that is missing is an error."""
    figure = plots.kernels(
        pd.DataFrame([{"node": name, "kernel": "Conv", "integer": True, "ms": 1}])
    )
    with warnings.catch_warnings(action="error"):
        figure.savefig(io.BytesIO(), format="png")
    return [text.get_text() for text in figure.findobj(Text)]


def test_chinese_names_are_drawn_in_an_installed_font():
    if not fonts.families("卷") and os.environ.get("WORKBENCH_REQUIRE_BROWSER") != "1":
        pytest.skip("no installed font has Chinese")
    assert "卷积_1" in labels("卷积_1")


def test_letters_that_no_font_has_are_spelt_out(monkeypatch):
    monkeypatch.setattr(fonts, "_family", lambda letter: "DejaVu Sans" * (letter == "é"))
    assert "é\\u5377" in labels("é卷")
