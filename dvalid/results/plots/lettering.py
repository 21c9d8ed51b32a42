"""Make numbers and users' text fit to draw: literal, short, distinct, and in a font that serves."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from dvalid.text import printable

_MOST_CHARACTERS = 120


@dataclass(frozen=True)
class Lettering:
    """Texts, and the properties under which Matplotlib draws them as they are."""

    texts: list[str]
    style: dict[str, Any]
    width: float  # Of the widest, in points.


def letter(texts: Iterable[Any], room: float, *, for_browser: bool) -> Lettering:
    """Return texts that are at most `room` points wide.

    A character that no installed font has is spelled as its escape, since all the boxes that
    would stand for it look alike. A browser brings its own fonts, so there it is kept.
    """
    whole = [str(text) for text in texts]
    cut = [printable(_ends(text, _MOST_CHARACTERS)) for text in whole]
    families, lacking = list(mpl.rcParams["font.family"]), set()
    for character in () if for_browser else sorted(set("".join(cut))):
        if not any(ord(character) in _glyphs(name) for name in families):
            if family := _family_with(character):
                families.append(family)
            else:
                lacking.add(character)
    escapes = {ord(character): ascii(character)[1:-1] for character in lacking}
    font = FontProperties(family=families)
    shown = _distinct([_fitted(text.translate(escapes), room, font) for text in cut], whole)
    style = {"parse_math": False, "usetex": False, "fontfamily": families}
    return Lettering(shown, style, max((_width(text, font) for text in shown), default=0))


def digits(value: Any, count: int = 4) -> str:
    """Return so many leading digits, but no exponent where the whole number is as easy to read."""
    return f"{value:.0f}" if 10**count - 0.5 <= abs(value) < 1e7 else f"{value:.{count}g}"


def percent(share: float) -> str:
    """Return a share in words that never round a part up to the whole."""
    return "over 99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def _ends(text: str, length: int) -> str:
    """Names mostly differ at their start or their end, so the middle goes."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[len(text) - (length - 1) // 2 :]}"


def _fitted(text: str, room: float, font: FontProperties) -> str:
    shown = text
    while (width := _width(shown, font)) > room and len(shown) > 3:
        shown = _ends(text, max(3, int(len(shown) * room / width)))
    return shown


def _width(text: str, font: FontProperties) -> float:
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def _distinct(shown: list[str], whole: list[str]) -> list[str]:
    """Number the texts that only shortening has made alike."""
    meanings = Counter(text for text, _ in set(zip(shown, whole, strict=True)))
    return [f"{text} [{n}]" if meanings[text] > 1 else text for n, text in enumerate(shown, 1)]


def _glyphs(family: str) -> frozenset[int]:
    return _glyphs_in(font_manager.findfont(FontProperties(family=[family])))


@cache
def _glyphs_in(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())


@cache
def _family_with(character: str) -> str | None:
    """Return an installed family that has a character. Matplotlib's own are for mathematics."""
    plain = {
        font.name
        for font in font_manager.fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400)
        and not font.fname.startswith(mpl.get_data_path())
    }
    sans_first = sorted(plain, key=lambda name: ("Sans" not in name, name))
    return next((name for name in sans_first if _has(name, character)), None)


def _has(family: str, character: str) -> bool:
    font = font_manager.get_font(font_manager.findfont(FontProperties(family=[family])))
    return bool(font.scalable and font.get_char_index(ord(character)))
