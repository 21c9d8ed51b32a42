"""What a sweep would do."""

from dataclasses import dataclass
from html import escape

import pandas as pd
from dask.utils import format_bytes

from dvalid.text import printable


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What a sweep would do. All sizes are bytes in one worker.

    Attributes
    ----------
    routes : pandas.DataFrame
        One row per route: its number of `candidates`, `tasks` and `passes` over the features, its
        `memory` and its `scratch` on disk, and `why` it is taken.
    memory : int
        The projected peak, with what the worker holds before any task.
    limit : int
    room : int
        The part of the limit that tasks may use.
    refusal : str
        Why the sweep would be refused; empty if it would run.
    """

    routes: pd.DataFrame
    memory: int
    limit: int
    room: int
    refusal: str

    @property
    def fits(self) -> bool:
        """Whether the sweep would run."""
        return not self.refusal

    def __repr__(self) -> str:
        table = self._shown()
        reasons = [f"{route}: {why}" for route, why in table.pop("why").items()]
        lines = map(printable, [*reasons, self._verdict()])
        return "\n".join([table.reset_index().to_string(index=False), *lines])

    def _repr_html_(self) -> str:
        table = self._shown().assign(why=self.routes["why"].map(printable)).to_html()
        verdict = escape(printable(self._verdict()))
        # Without these classes a notebook sets what lies between dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{verdict}</p></div>'

    def _shown(self) -> pd.DataFrame:
        sizes = {name: list(map(format_bytes, self.routes[name])) for name in ("memory", "scratch")}
        return self.routes.assign(**sizes)

    def _verdict(self) -> str:
        if self.refusal:
            return f"Refused: {self.refusal}"
        return (
            f"Tasks need {format_bytes(self.routes['memory'].max())} of the "
            f"{format_bytes(self.room)} that a limit of {format_bytes(self.limit)} leaves them."
        )
