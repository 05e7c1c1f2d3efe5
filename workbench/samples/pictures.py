"""A folder of pictures as data."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from workbench.errors import WorkbenchError, listed
from workbench.files import StrPath, located
from workbench.samples.archives import files_in, is_hidden
from workbench.samples.decoding import FORMATS, decoded
from workbench.samples.inputs import Input
from workbench.samples.label_files import Classes, class_number, class_numbers

MODES = {1: "L", 3: "RGB", 4: "RGBA"}
ANY_PICTURE = Input("image", np.dtype(np.float32), (1, 3, None, None))
_SPLIT = re.compile(
    r"(train|val|valid|validation|test|dev|eval|calib)(ing|uation|ration)?([\W_\d].*)?"
)


def images(
    folder: StrPath,
    size: int | tuple[int, int] | None = None,
    mean: float | Sequence[float] = 0.0,
    std: float | Sequence[float] = 1.0,
    *,
    resize: int | None = None,
    bgr: bool = False,
    classes: Classes | None = None,
    white: float | None = None,
) -> "Images":
    """Return the pictures in a folder as data, labelled by subfolder if it has those.

    The number of channels and their axis follow the model's input. Each value is
    (pixel / 255 - mean) / std, or (pixel - mean) / std if `mean` or `std` is over 1.

    Args:
        size: Height and width; by default the model's or, where that is free, each picture's.
        resize: Scale the shorter side to this and crop the centre to `size`, instead of stretching.
        bgr: Put blue first, as OpenCV does. `mean` and `std` are in that order too.
        classes: The classes' names in the order of the model's outputs, a file that lists them,
            or `{name: number}`; by default alphabetical or, if every name is a number, that number.
        white: The value of a white pixel, in files of more than 8 bits.
    """
    root = located(folder)
    if not root.is_dir():
        raise WorkbenchError(f"Cannot read pictures from {root}: there is no such folder.")
    numbers = None if classes is None else class_numbers(classes)
    files, labels, folders, warnings = _listing(root, numbers)
    if not files:
        raise WorkbenchError(f"There are no pictures in {root}.")

    sides = None if size is None else np.atleast_1d(size)
    if sides is not None and (sides.dtype.kind not in "iu" or sides.size > 2 or sides.min() < 1):
        raise WorkbenchError(f"size must be a number of pixels or (height, width), not {size!r}.")
    if not np.all(std):
        raise WorkbenchError(f"std must not be zero, but is {std!r}.")
    if resize is not None and (not isinstance(resize, int | np.integer) or resize < 1):
        raise WorkbenchError(f"resize must be a number of pixels, not {resize!r}.")
    if white is not None and not white > 0:
        raise WorkbenchError(f"white must be over zero, but is {white!r}.")
    return Images(
        root,
        tuple(files),
        labels,
        numbers,
        folders,
        None if sides is None else (int(sides[0]), int(sides[-1])),
        np.atleast_1d(np.asarray(mean, np.float32)),
        np.atleast_1d(np.asarray(std, np.float32)),
        resize,
        bgr,
        white,
        tuple(warnings),
    )


def is_picture(path: Path) -> bool:
    """Tell by its extension whether a file is a picture that can be opened."""
    return Image.registered_extensions().get(path.suffix.lower()) in FORMATS


def _listing(
    root: Path, classes: Mapping[str, int] | None
) -> tuple[list[Path], tuple[int, ...] | None, int | None, list[str]]:
    """Return the pictures, their labels, how many folders those count, and warnings."""
    loose = list(filter(is_picture, files_in(root)))
    folders = {
        folder.name: list(filter(is_picture, files_in(folder, "**/*")))
        for folder in sorted(root.iterdir(), key=lambda path: path.name)
        if folder.is_dir() and not is_hidden(folder.name)
    }
    by_class = {name: files for name, files in folders.items() if files}
    files = [file for each in by_class.values() for file in each]
    if len(by_class) < (2 if classes is None else 1):
        return loose + files, None, None, []

    warnings = []
    if loose:
        warnings.append(f"Skipped pictures in no class folder: {listed(f.name for f in loose)}.")
    if classes is None and (empty := sorted(folders.keys() - by_class.keys())):
        warnings.append(
            f"Folders with no pictures were not numbered as classes: {listed(empty)}. "
            "If the model counts them, pass classes=[…]."
        )
    counted = classes is None and not all(name.isdecimal() for name in by_class)
    numbers = _folder_numbers(root, list(by_class)) if classes is None else classes
    labels = [class_number(name, numbers, "class folder") for name in by_class]
    repeated = np.repeat(labels, [len(each) for each in by_class.values()])
    return files, tuple(repeated.tolist()), len(by_class) if counted else None, warnings


def _folder_numbers(root: Path, names: Sequence[str]) -> dict[str, int]:
    if all(name.isdecimal() for name in names):
        return {name: int(name) for name in names}
    if all(_SPLIT.fullmatch(name.lower()) for name in names):
        raise WorkbenchError(
            f"The folders in {root}, {listed(names)}, look like splits of a data set and not like "
            f"classes. Give one of them, such as {root / names[-1]}."
        )
    if any(name.isdecimal() and int(name) != place for place, name in enumerate(names)):
        raise WorkbenchError(
            f"Some folders in {root} are numbers and some are not, so their order is unclear: "
            f"sorted, they are {listed(names, 12)}. Give the model's order as classes."
        )
    return {name: place for place, name in enumerate(names)}


@dataclass(frozen=True, eq=False)
class Images:
    """Pictures that are decoded when read. On their own, they iterate as (1, 3, H, W) arrays."""

    root: Path
    files: tuple[Path, ...] = field(repr=False)
    labels: tuple[int, ...] | None = field(repr=False)
    classes: Mapping[str, int] | None = field(repr=False)
    #: If the labels only number the folders in their sorted order, how many there are.
    folders: int | None = field(repr=False)
    size: tuple[int, int] | None
    mean: np.ndarray
    std: np.ndarray
    resize: int | None
    bgr: bool
    white: float | None
    warnings: tuple[str, ...]

    @property
    def description(self) -> str:
        return f"pictures in {self.root}"

    def __len__(self) -> int:
        return len(self.files)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (x for _, x, _ in self.read([ANY_PICTURE], []))

    def read(
        self, inputs: Sequence[Input], warnings: list[str]
    ) -> Iterator[tuple[Path, np.ndarray, int | None]]:
        """Yield each file, its pixels as the model takes them, and its label. Warn of the rest."""
        if len(inputs) != 1 or (inputs[0].shape is not None and len(inputs[0].shape) not in (3, 4)):
            raise WorkbenchError(
                "wb.images serves models with one input, of 3 or 4 axes. "
                "Give this model a list or generator of dicts by input name."
            )
        target = inputs[0]
        last = target.fixed(-1) in MODES and target.fixed(-3) not in MODES
        channels = target.fixed(-1 if last else -3) or 3
        height, width = (target.fixed(axis - last) for axis in (-2, -1))
        size = self.size or ((height, width) if height and width else None)
        if channels not in MODES:
            raise WorkbenchError(f"input {target.name!r} has {channels} channels, not 1, 3 or 4.")
        if not {self.mean.size, self.std.size} <= {1, channels}:
            raise WorkbenchError(f"mean and std need 1 or {channels} values, as the model has.")

        warnings.extend(self.warnings)
        unreadable = []
        for index, file in enumerate(self.files):
            try:
                picture = decoded(file, MODES[channels], self.white)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
                unreadable.append(file.name)
                continue
            pixels = np.atleast_3d(np.asarray(self._resized(picture, size, height, width)))
            if picture.mode == "F":
                pixels = np.dstack([*[pixels] * 3, np.full_like(pixels, 255)])[..., :channels]
            pixels = self._normalized(pixels, target)
            x = pixels if last else pixels.transpose(2, 0, 1)
            x = x if target.shape and len(target.shape) == 3 else x[None]
            yield file, x, None if self.labels is None else self.labels[index]
        if unreadable:
            warnings.append(f"Skipped pictures that cannot be read: {listed(unreadable)}.")

    def _resized(
        self,
        picture: Image.Image,
        size: tuple[int, int] | None,
        height: int | None,
        width: int | None,
    ) -> Image.Image:
        if self.resize:
            across, down = (int(self.resize * side / min(picture.size)) for side in picture.size)
            height, width = size or (self.resize, self.resize)
            if height > down or width > across:
                raise WorkbenchError(
                    f"resize={self.resize} leaves a picture of {down} × {across}, too small to "
                    f"crop {height} × {width} from. Raise it, or leave it out to stretch pictures."
                )
            picture = picture.resize((across, down), Image.Resampling.BILINEAR)
            left, top = round((picture.width - width) / 2), round((picture.height - height) / 2)
            return picture.crop((left, top, left + width, top + height))
        if size is None:  # keep the proportions, with whichever side the model fixes
            factor = height / picture.height if height else (width or picture.width) / picture.width
            size = (max(1, round(picture.height * factor)), max(1, round(picture.width * factor)))
        return picture.resize(size[::-1], Image.Resampling.BILINEAR)

    def _normalized(self, pixels: np.ndarray, target: Input) -> np.ndarray:
        if self.bgr and pixels.shape[-1] >= 3:
            pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]]
        whole = np.dtype(target.dtype).kind in "iu"
        raw = whole or max(self.mean.max(), self.std.max()) > 1
        pixels = pixels.round() if whole else pixels
        values: np.ndarray = (pixels / np.float32(1 if raw else 255) - self.mean) / self.std
        return values
