"""Connect to the scheduler that a command names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dvalid.errors import InputError


@contextmanager
def connected(
    scheduler: str | None, tls_ca_file: str | None, tls_cert: str | None, tls_key: str | None
) -> Iterator[Any]:
    """Yield a client, or None for this machine."""
    files = {"tls_ca_file": tls_ca_file, "tls_client_cert": tls_cert, "tls_client_key": tls_key}
    files = {name: path for name, path in files.items() if path}
    if scheduler is None:
        if files:
            raise InputError("The TLS files are for a cluster. Pass --scheduler, or drop them.")
        yield None
        return
    from distributed import Client, Security

    class TidyClient(Client):
        def start(self, **options: Any) -> None:
            try:
                super().start(**options)  # type: ignore[no-untyped-call]
            except Exception:
                # Left to its finaliser, this would hold up the exit for a minute.
                self.close()  # type: ignore[no-untyped-call]
                raise

    try:
        security = Security(require_encryption=bool(files) or None, **files)
        client = TidyClient(scheduler, security=security, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"The scheduler {scheduler!r} cannot be reached ({error}). Check its address, and for "
            "tls:// pass --tls-ca-file, --tls-cert and --tls-key."
        ) from None
    with client:
        yield client
