"""Pairs of models whose outputs differ in a way that is known, one for each kind."""

import numpy as np

import workbench as wb
from tests.models import model


def compared(text, data, kind, first, second, **options):
    """Compare a graph with itself, where its constants are `first` and then `second`."""
    original, other = (model(text, **constants) for constants in (first, first | second))
    outputs = {value.name: kind for value in original.graph.output}
    return wb.compare(original, other, data, outputs=outputs, **options)


def classifier(**options):
    """Three samples in one feed. The other model adds 1 to the score of class 2."""
    text = "(float[n, 8] x) => (float[n, 8] y) { y = Add(x, b) }"
    scores = np.zeros((3, 8), np.float32)
    scores[:, 0], scores[:, 2] = (9, 2, 5), (0, 1.5, 0)
    shift = {"b": np.eye(8)[2]}
    return compared(text, [scores], "classes", {"b": np.zeros(8)}, shift, **options)


def segmenter():
    """A ramp from left to right, of which the other model marks two columns more."""
    text = "(float[1, 1, 16, 16] x) => (float[1, 1, 16, 16] y) { y = Sub(x, t) }"
    ramp = np.tile(np.arange(16, dtype=np.float32), (1, 1, 16, 1))
    return compared(text, [ramp], "mask", {"t": np.float32(9.5)}, {"t": np.float32(7.5)})


def detector(order):
    """Two boxes, with their columns in this order. The other model moves the second."""
    text = """(float[1, 3, 100, 200] x) => (float[1, 2, 6] y) {
        mean = ReduceMean<keepdims=0>(x)
        nothing = Sub(mean, mean)
        y = Add(rows, nothing)
    }"""
    rows = np.array([[[10, 20, 60, 70, 0.9, 3], [120, 10, 180, 50, 0.8, 1]]])
    moved = rows + np.array([[0] * 6, [-20, 45, -20, 45, 0, 0]])
    picture = np.ones((1, 3, 100, 200), np.float32)
    picture[..., 0, 0] = 0
    return compared(
        text, [picture], "boxes", {"rows": rows[..., order]}, {"rows": moved[..., order]}
    )


def restorer():
    """The other model brightens one pixel by a tenth."""
    text = "(float[1, 3, 16, 16] x) => (float[1, 3, 16, 16] y) { y = Add(x, b) }"
    spot = np.zeros((16, 16))
    spot[0, 15] = 0.1
    picture = np.linspace(0, 0.8, 768, dtype=np.float32).reshape(1, 3, 16, 16)
    return compared(text, [picture], "picture", {"b": 0 * spot}, {"b": spot})


def voice():
    """A tone at an eighth of the rate, to which the other model adds one at three eighths."""
    text = "(float[1, 1] x) => (float[1, 8192] y) { y = MatMul(x, tone) }"
    low, high = (0.4 * np.sin(2 * np.pi * np.arange(8192) * k / 8)[None] for k in (1, 3))
    return compared(
        text, [np.ones((1, 1), np.float32)], "sound", {"tone": low}, {"tone": low + high}
    )
