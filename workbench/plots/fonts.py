"""Finding glyphs for the scripts that matplotlib's own font lacks, such as Chinese."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_OWN = "DejaVu Sans"


def families(text: str) -> list[str]:
    """Return the installed fonts that a text needs besides matplotlib's own."""
    return sorted({_family(letter) for letter in text if not letter.isascii()} - {"", _OWN})


def legible(text: str) -> str:
    """Spell out the letters that no installed font has, or all would be the same box."""
    return "".join(
        letter if letter.isascii() or _family(letter) else ascii(letter)[1:-1] for letter in text
    )


@cache
def _family(letter: str) -> str:
    if _fonts(False)[font_manager.findfont(_OWN)].get_char_index(ord(letter)):
        return _OWN
    for path, font in _fonts(True).items():
        if font.get_char_index(ord(letter)):
            font_manager.fontManager.addfont(path)  # its cache may be older than the font
            return str(font.family_name)
    return ""


@cache
def _fonts(installed: bool) -> dict[str, FT2Font]:
    """Return matplotlib's own font, or the system's with the plain styles first."""
    fonts = {}
    for path in (
        sorted(font_manager.findSystemFonts()) if installed else [font_manager.findfont(_OWN)]
    ):
        with suppress(OSError, RuntimeError):  # it is broken, or of a kind that cannot be read
            if (font := FT2Font(path)).scalable:
                fonts[path] = font
    return dict(sorted(fonts.items(), key=lambda item: item[1].style_flags.value))
