"""Real programs, for as long as a test needs them."""

import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

PATIENCE = 300  # Seconds. Only a test that has already failed waits this long.


@dataclass(frozen=True)
class Program:
    process: subprocess.Popen
    log: Path

    def said(self, pattern):
        """Wait until the program's output matches a pattern, and return the match."""

        def match():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(pattern, self.log.read_text())

        return eventually(match)


def eventually(attempt):
    """Return the first true value that a function gives."""
    deadline = time.monotonic() + PATIENCE
    while not (value := attempt()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


@contextmanager
def running(command, log, env=(), **options):
    """Run a command with some more environment variables, then kill it and its children."""
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | {name: str(value) for name, value in dict(env).items()},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **options,
        )
    try:
        yield Program(process, log)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
