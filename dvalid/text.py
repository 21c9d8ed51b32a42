"""Keep users' text as text."""


def printable(text: str) -> str:
    """Return text with the characters that a terminal would act on, line ends too, as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
