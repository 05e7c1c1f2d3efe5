"""Turning arrays into pictures, and painting on them."""

import numpy as np
from PIL import Image, ImageColor, ImageFilter

from workbench.graph.graph import Array

#: Okabe and Ito's palette, which stays distinct under every common colour blindness.
PALETTE = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"
BLUE, ORANGE, *_ = PALETTE
#: The least and the greatest length of a panel's longer side, in pixels.
_SIDES = 480, 800
_SMALLEST_SIDE = 8
_RAMP = np.array([(0, 0, 4), (80, 18, 110), (185, 55, 90), (248, 140, 15), (252, 253, 190)])


def pixels_of(array: Array, bgr: bool = False) -> Array | None:
    """Return one sample's values as `[row, column, channel]`, if they are laid out as a picture."""
    while array.ndim > 2 and len(array) == 1:
        array = array[0]
    if array.ndim == 3 and len(array) in (3, 4):
        array = np.moveaxis(array, 0, -1)
    if array.ndim not in (2, 3) or min(array.shape[:2]) < _SMALLEST_SIDE:
        return None
    if (pixels := np.atleast_3d(array)).shape[2] not in (1, 3, 4):
        return None
    finite = np.where(np.isfinite(pixels), pixels, 0).astype(np.float32)
    return finite[..., :3][..., :: -1 if bgr else 1]


def stretched(pixels: Array) -> Array:
    """Return bytes. To undo a normalization, each channel is stretched over its own range."""
    for white in 1, 255:
        if pixels.min() >= 0 and white / 4 < pixels.max() <= white:
            return as_bytes(pixels / white)
    low, span = pixels.min(axis=(0, 1)), np.ptp(pixels, axis=(0, 1))
    return as_bytes((pixels - low) / np.maximum(span, 1e-30))


def as_bytes(shares: Array) -> Array:
    """Return red, green and blue bytes for values from 0 to 1, in one channel or three."""
    return np.asarray(np.rint(255 * shares.clip(0, 1)) * np.ones(3), np.uint8)


def heat(shares: Array) -> Array:
    """Return a map of values from 0 to 1 as a picture, from black through red to white."""
    stops = np.linspace(0, 1, len(_RAMP))
    return np.dstack([np.interp(shares, stops, channel) for channel in _RAMP.T]).astype(np.uint8)


def size_for(shape: tuple[int, ...], side: int | None = None) -> tuple[int, int]:
    """Return a width and height in a shape's proportions: a panel's, or with this longer side."""
    side = side or int(np.clip(max(shape[:2]), *_SIDES))
    height, width = (max(round(length * side / max(shape[:2])), 1) for length in shape[:2])
    return width, height


def resized(picture: Array, size: tuple[int, int]) -> Array:
    """Shrinking averages pixels, and enlarging repeats them."""
    return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BOX))


def backdrop(picture: Array | None, size: tuple[int, int], strength: float = 1) -> Array:
    """Return a picture to paint on, faded towards white. Without one, it is blank."""
    if picture is None:
        return np.full((*size[::-1], 3), 245, np.uint8)
    return as_bytes(1 - strength * (1 - resized(picture, size) / 255))


def painted(picture: Array, where: Array, colour: str, opacity: float) -> Array:
    """Tint the places that a map of any size marks. An opaque tint shows even a lone one."""
    shares = resized(where.astype(np.float32), (picture.shape[1], picture.shape[0]))
    covered = shares > 0.5
    if opacity == 1:
        covered = np.asarray(Image.fromarray(shares > 0).filter(ImageFilter.MaxFilter(3)))
    tinted = picture + opacity * (np.array(ImageColor.getrgb(colour)) - picture)
    return np.where(covered[..., None], tinted, picture).astype(np.uint8)
