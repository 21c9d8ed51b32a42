"""A Dask preload that keeps one broken TLS connection from closing all the others.

Python leaves a failed write's error in OpenSSL's queue, where the thread's next read of any socket
finds it: https://github.com/python/cpython/issues/148594
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def _tidily(method: Callable[..., Any]) -> Any:
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                with suppress(ssl.SSLError):  # Raising one of these empties the queue.
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none")
            raise

    return call


class _Socket(ssl.SSLSocket):
    do_handshake = _tidily(ssl.SSLSocket.do_handshake)
    read = _tidily(ssl.SSLSocket.read)
    send = _tidily(ssl.SSLSocket.send)


def dask_setup(_: object) -> None:
    """Have this process's new TLS sockets clean up after a failure."""
    ssl.SSLContext.sslsocket_class = _Socket
