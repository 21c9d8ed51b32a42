"""Drive Chromium through its debugging pipe, which opens no port."""

import json
import os
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from itertools import count

import pytest

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]
_PATIENCE = 180


class Tab:
    """One tab, with all the events that it has sent."""

    def __init__(self, process):
        self._process, self._numbers, self._unread = process, count(1), b""
        self.events, self._session = [], {}
        target = self.ask("Target.createTarget", url="about:blank")
        self._session = self.ask("Target.attachToTarget", flatten=True, **target)
        self.ask("Page.enable")
        self.ask("Network.enable")

    def ask(self, method, **params):
        message = {"id": (number := next(self._numbers)), "method": method, "params": params}
        self._process.stdin.write(json.dumps(message | self._session).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._receive()).get("id") != number:
            pass
        assert "result" in answer, answer
        return answer["result"]

    def open(self, path):
        """Load a file, and return all else that it asked for, granted or not."""
        self.events.clear()
        self.ask("Page.navigate", url=path.as_uri())
        self.run(
            "new Promise(go => document.readyState == 'complete' ? go() : onload = () => go())"
        )
        assert self.run("location.href") == path.as_uri()
        asked = (e["params"] for e in self.events if e.get("method") == "Network.requestWillBeSent")
        urls = (params["request"]["url"] for params in asked)
        return [url for url in urls if url != path.as_uri() and not url.startswith("data:")]

    def run(self, script):
        answer = self.ask(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read1()
            assert more, "Chromium has ended."
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]


@contextmanager
def chromium(profile):
    """Yield a tab in a browser that can reach no host."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not program or os.name != "posix":
        (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no chromium on PATH.")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    # The pipe is on descriptors 3 and 4.
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    command = [*shell, program, *_FLAGS, *as_root, f"--user-data-dir={profile}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:

        def end():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        watchdog = threading.Timer(_PATIENCE, end)
        watchdog.start()
        try:
            yield Tab(process)
        finally:
            watchdog.cancel()
            end()
