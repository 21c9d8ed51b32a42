"""Keep users' text as text."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Return text with the characters that a terminal would act on, line ends too, as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def some_of(names: Sequence[str], most: int) -> str:
    """Return the first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
