"""How many rows a job holds at a time."""

from dataclasses import dataclass
from typing import Self

from dvalid.metrics.classes import pair_bytes
from dvalid.results.outcome import Request
from dvalid.routes.footprint import state_bytes
from dvalid.routes.problem import Problem

_MOST_BYTES = 2**30  # More would save next to no time.
_SCORING_BYTES = 2**23
_FEWEST_ROWS = 256
_FEWEST_QUERIES = 128  # With fewer, a job would mostly be arranging the searched rows.
_WORTH_A_JOB = 2**24  # Multiplications.


@dataclass(frozen=True)
class Sizes:
    """Two thirds of a job's memory hold its queries, as each further job is a further pass."""

    query_bytes: int
    slab_bytes: int
    query_rows: int
    slab_rows: int
    scored_rows: int
    fixed_bytes: int
    n_features: int
    threads: int

    @classmethod
    def of(cls, problem: Problem, request: Request, n_voters: int, k: int) -> Self:
        """Work out the sizes for candidates with at most k neighbours."""
        engine, n_features, n_classes = problem.engine, problem.n_features, problem.target.n_classes
        labels = problem.row_bytes - problem.source.columns["X"].row_bytes + 32
        outputs = 8 * (n_classes + 1 or problem.census.example.size)
        # Each neighbour has a distance, a place and a target, and they are copied once.
        query = 16 * n_features + labels + 2 * (k + 1) * (16 + labels - 32)
        query += request.predictions * (8 * k + n_voters * (outputs + 32))
        # A searched row is held as read, in leaf order, packed, and in the slab that comes next.
        slab = 29 * n_features + 3 * labels
        scored = (k + 1) * (64 + labels - 32) + 3 * outputs
        kept = request.n_sides * state_bytes(problem, request).per_row + pair_bytes(n_classes)
        states = n_voters * kept
        free = min(engine.budget.share - problem.reading_bytes, _MOST_BYTES)
        scoring = min(_SCORING_BYTES, max(free, 0) // 8)
        scored_rows = max(scoring // scored, _FEWEST_ROWS)
        free -= scoring
        return cls(
            query + states,
            slab,
            max(2 * free // 3 // (query + states), _FEWEST_ROWS),
            max(free // 3 // slab, _FEWEST_ROWS),
            scored_rows,
            problem.reading_bytes + scored * min(scored_rows, problem.census.n_rows),
            n_features,
            engine.threads,
        )

    def n_jobs(self, n_searched: int, n_queries: int) -> int:
        """Return how many jobs share the queries of a search: whole rounds of the threads."""
        needed = -(-n_queries // self.query_rows)
        worthwhile = n_searched * n_queries * (self.n_features + 16) // _WORTH_A_JOB
        even = -(-needed // self.threads) * self.threads
        return max(needed, min(even, worthwhile, n_queries // _FEWEST_QUERIES))

    def memory(self, n_searched: int, n_queries: int) -> int:
        """Return the peak of a job."""
        slab = min(n_searched, self.slab_rows) * self.slab_bytes
        return n_queries * self.query_bytes + slab + self.fixed_bytes
