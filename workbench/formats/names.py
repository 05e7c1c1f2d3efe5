"""The formats that a layer can have, by the bits of its weights and of its activations."""

from typing import Literal, get_args

FormatName = Literal["w8a8", "w8a8-token", "w8a16", "w8", "w4", "float"]
FORMATS: tuple[FormatName, ...] = get_args(FormatName)

#: The sizes of block that kernels take.
BlockSize = Literal[16, 32, 64, 128, 256]
BLOCK_SIZES: tuple[int, ...] = get_args(BlockSize)

#: Those whose activations have a range that is fixed in the file, and which so need calibration.
STATIC: frozenset[FormatName] = frozenset({"w8a8", "w8a16"})
