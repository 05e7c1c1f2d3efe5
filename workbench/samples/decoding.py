"""A picture file of any depth, as pixels from 0 to 255."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from workbench.errors import WorkbenchError

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")

#: Floats that stay below this may be bright light on a scale of 1, as well as a dark picture.
_DARKEST = 32


def decoded(file: Path, mode: str, white: float | None) -> Image.Image:
    """Return a picture in a colour mode or, if it has more than 8 bits, as grey floats."""
    with Image.open(file, formats=FORMATS) as stored:
        picture, portable = ImageOps.exif_transpose(stored), stored.format == "PPM"
    if picture.mode != "F" and not picture.mode.startswith("I"):
        return (picture.convert("RGBA") if picture.mode == "P" else picture).convert(mode)
    values = np.asarray(picture, np.float64)
    if picture.mode.startswith("I;16") or (picture.mode == "I" and portable):
        white = white or 2**16 - 1
    white = white or _white_of(file, values, picture.mode == "F")
    return Image.fromarray((values * (255 / white)).astype(np.float32))


def _white_of(file: Path, values: np.ndarray, floats: bool) -> int:
    """Return the white of a 32-bit file, which states none, where its values leave no doubt."""
    low, high = values.min(), values.max()
    if low >= 0 and floats and high <= 1:
        return 1
    if low >= 0 and _DARKEST * floats <= high <= 255:
        return 255
    raise WorkbenchError(
        f"{file.name} has 32-bit values from {low:.4g} to {high:.4g}, and does not say which is "
        "white. Give that value as white."
    )
