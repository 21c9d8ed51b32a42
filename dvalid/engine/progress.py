"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any


class Progress:
    """One bar at a time, on standard error. By default it shows in terminals and notebooks."""

    def __init__(self, shown: bool | None) -> None:
        self._shown = (_in_notebook() or _in_terminal()) if shown is None else shown
        self._bar: Any = None
        self._is_held = False

    def start(self, total: int, unit: str) -> None:
        """Begin a new bar."""
        if self._is_held:
            return
        self.close()
        if not self._shown:
            return
        if _in_notebook() and find_spec("ipywidgets"):
            from tqdm.notebook import tqdm as widget

            self._bar = widget(total=total, unit=unit, desc=f"{unit}s")
        else:
            from tqdm import tqdm

            self._bar = tqdm(total=total, unit=unit, desc=f"{unit}s")

    def advance(self, steps: int) -> None:
        """Count finished work."""
        if not self._is_held:
            self._update(steps)

    @contextmanager
    def counting(self, total: int, unit: str) -> Iterator[Callable[[int], object]]:
        """Show one bar over many studies in place of their own, and yield what advances it."""
        if self._is_held:
            yield int
            return
        self.start(total, unit)
        self._is_held = True
        try:
            yield self._update
        finally:
            self._is_held = False

    def _update(self, steps: int) -> None:
        if self._bar is not None and steps:
            self._bar.update(steps)

    def close(self) -> None:
        """End the bar."""
        bar, self._bar = self._bar, None
        if bar is not None:
            bar.close()


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _in_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
