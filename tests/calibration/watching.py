"""Seeing what calibration finds, and when it reads the data."""

from contextlib import contextmanager

import numpy as np

import workbench as wb
from tests.models import model
from workbench import progress


def statistics_of(values, **options):
    """Return the statistics that a pass gets, where `x` takes `[feed, row, channel]` values."""
    channels = values[0].shape[-1]
    proto = model(
        f"(float[n,{channels}] x) => (float[n,2] y) {{ y = MatMul (x, w) }}", w=(channels, 2)
    )
    data = [{"x": np.asarray(feed, np.float32)} for feed in values]
    return wb.Workbench(proto, data, **options).run().snapshot.statistics


@contextmanager
def passes_over_data():
    """Yield a list that gets an entry whenever the model is run over the calibration data."""
    started = []

    def watch(label, done, total):
        if label in ("Calibrating", "Measuring second moments") and not done:
            started.append(label)

    with progress.watching(watch):
        yield started
