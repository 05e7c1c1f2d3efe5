"""Two models that give whatever outputs a test wants, so that figures can be worked out by hand."""

import numpy as np

import workbench as wb
from tests.models import model


def compared(wanted, got, kind=None, **options):
    """Compare a model that gives each array of `wanted` with one that gives those of `got`."""
    axes = range(np.ndim(wanted[0]))
    a, b, y = (",".join(f"{name}{axis}" if axis else "n" for axis in axes) for name in "aby")
    original, other = (
        model(f"(float[{a}] a, float[{b}] b) => (float[{y}] y) {{ y = Identity ({name}) }}")
        for name in "ab"
    )
    data = [{"a": np.float32(a), "b": np.float32(b)} for a, b in zip(wanted, got, strict=True)]
    return wb.compare(original, other, data, outputs={"y": kind} if kind else None, **options)


def measured(*arguments, **options):
    return compared(*arguments, **options).accuracy


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def noisy(values, decibels):
    """Return the values with noise that is exactly so many dB below them."""
    noise = normal(*np.shape(values), seed=1)
    return values + noise * np.linalg.norm(values) / np.linalg.norm(noise) / 10 ** (decibels / 20)
