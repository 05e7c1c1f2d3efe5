import numpy as np
import pytest

from workbench.samples import Input, load_samples, mismatches

PIXELS = np.random.default_rng(0).integers(0, 256, (40, 3, 16, 16)).astype(np.float32)


def compared(calibration, evaluation):
    inputs = [Input("x", PIXELS.dtype, ("n", 3, 16, 16))]
    return mismatches(*(load_samples(x, inputs, role="any") for x in (calibration, evaluation)))


@pytest.mark.parametrize(
    ("calibration", "evaluation", "cause"),
    [
        (PIXELS, PIXELS / 255, "0–255 in calibration and 0–1 in evaluation"),
        (PIXELS / 255, PIXELS / 127.5 - 1, "0–1 in calibration and normalized in evaluation"),
        (PIXELS - 128, (PIXELS - 128) * 100, "differ 100-fold"),
    ],
)
def test_different_preprocessing_is_named(calibration, evaluation, cause):
    (warning,) = compared(calibration, evaluation)
    assert cause in warning


def test_data_of_one_kind_passes():
    assert compared(PIXELS[:20], PIXELS[20:] * 0.7) == []
    assert compared(np.where(PIXELS > 99, 0, -np.inf), np.zeros_like(PIXELS)) == []
