"""Keep passwords, keys and tokens out of messages."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_IN_URL = re.compile(
    r"(?<=://)/?[^/\s:]*:\S*@"  # A user and a password, which may hold slashes,
    r"|(?<![^/\s])[^/\s:]*:[^/\s]*@"  # also where a driver has dropped the protocol;
    r"|(?:(?<=http://)|(?<=https://))[^/\s]*@"  # a token in place of the user;
    r"|\?[^\s'\"]+"  # a query.
)
_SECRET_NAME = re.compile("key|secret|token|pass|credential|connection_string|auth|cookie", re.I)
_SHORTEST = 6  # Hiding anything shorter would garble ordinary words.
_known: set[str] = set()


def remember(url: str, options: Mapping[str, Any] | None) -> None:
    """Note the secrets that a driver is given: its errors may quote them in any form."""
    # A driver may cut a URL into pieces. The first is the user's name.
    in_url = (part for found in _IN_URL.findall(url) for part in re.split("[:/@?&=]", found)[1:])
    _known.update(text for text in (*in_url, *_secrets(options)) if len(text) >= _SHORTEST)


def scrubbed(text: str) -> str:
    """Return a text without the secret parts of its URLs, or any secret that was remembered."""
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "***")
    return bare(text)


def bare(url: str) -> str:
    """Return a URL without its password and its query."""
    return _IN_URL.sub("", url)


def _secrets(value: Any, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secrets(item, is_secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item, is_secret)
    elif isinstance(value, str):
        yield from [value, repr(value)[1:-1]] if is_secret else _IN_URL.findall(value)
