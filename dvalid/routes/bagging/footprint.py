"""The memory that a bagged model takes, and whether it must work from disk."""

import math
from dataclasses import dataclass, replace
from typing import Self

from dvalid.engine.budget import Budget
from dvalid.errors import BudgetError
from dvalid.metrics.footprint import STREAMING, StateBytes, gathering
from dvalid.metrics.scoring import Scoring
from dvalid.routes.problem import Problem
from dvalid.trees.recipe import Recipe

WAVE_BYTES = 2**28
_ALLOWANCE = 2**28  # More would make a job that spills no faster.
_MOST_SPANS = (
    16  # In memory, counting is a small part of the work, and each span needs every ballot.
)
_FEWEST_ROWS = 512
_RESERVED = 2**24  # Of bins, or of metric states, that the budget's reserve holds.
_GROUP_BYTES = 100
_ENTRY_BYTES = 20


@dataclass(frozen=True)
class Load:
    """The work of one bagged model."""

    n_trees: int
    n_train: int
    n_scored: int = 0  # The rows whose votes are counted.
    n_voting: int = 0  # Those on which each tree votes.
    scoring: Scoring | None = None

    def states(self, problem: Problem) -> StateBytes:
        """Return what the metric states of one score keep of a row."""
        return StateBytes.of(self.scoring, problem.n_targets) if self.scoring else StateBytes()


@dataclass(frozen=True)
class Footprint:
    """How the work is cut up. Sizes are bytes in one worker."""

    memory: int  # The peak.
    claim: int  # Of one tree's job.
    wave: int  # The trees that are counted together.
    span_rows: int  # The rows that are counted together.
    refusal: BudgetError | None = None
    # For work from disk; see `Workshop`.
    scratch: int = 0
    cast: int = 0  # The trees that are grown together.
    batch_rows: int = 0
    node_rows: int = 0
    page_bytes: int = 0

    @property
    def spills(self) -> bool:
        """Whether rows, trees and votes are kept on disk."""
        return bool(self.scratch)

    @classmethod
    def in_memory(cls, problem: Problem, load: Load, held: int, job: int, entries: int) -> Self:
        """Project work that holds so many bytes throughout, and so many for each running tree.

        A vote on one row has this many `entries`.
        """
        threads, budget = problem.engine.threads, problem.engine.budget
        ballot = load.n_voting * entries * _ENTRY_BYTES
        per_tree, claim = 1 + ballot + 2 * load.states(problem).on(load.n_scored), job + 2 * ballot
        wave = threads * max(1, min(WAVE_BYTES, budget.room // 8) // per_tree // threads)
        # One wave is cast while the one before it is counted.
        counting = min(2 * wave, load.n_trees) * per_tree + load.n_scored * _tally_bytes(problem)
        memory = held + min(budget.threads, load.n_trees) * claim + counting
        return cls(memory, claim, wave, max(8192, -(-load.n_scored // min(threads, _MOST_SPANS))))

    @classmethod
    def of(cls, problem: Problem, recipe: Recipe, load: Load, budget: Budget) -> Self:
        """Project one of dvalid's forests: in memory if that fits, else from disk."""
        row, fixed = _RowBytes.of(problem, recipe), _fixed_bytes(problem)
        n_drawn = math.ceil(load.n_train * recipe.share_drawn(problem.n_units))
        job = n_drawn * row.growing + 16 * load.n_train + load.n_voting * (problem.n_features + 12)
        tables = (load.n_train + load.n_scored * (load.n_voting == load.n_scored)) * row.table
        # The table is held twice while its parts are joined.
        whole = cls.in_memory(problem, load, fixed + 2 * tables, job, row.entries)
        whole = replace(whole, memory=whole.memory + problem.reading_bytes)
        if whole.memory <= budget.room:
            return whole
        # Large metric states are counted a tree at a time: its two, merged into a total.
        kept = load.states(problem)
        states = max(0, 6 * kept.on(load.n_scored) - _RESERVED)
        allowance = min(max(budget.room - fixed - states, 0) // budget.threads, _ALLOWANCE)
        cast = min(4 * problem.engine.threads, load.n_trees)
        wave = 1 if kept.on(load.n_scored) else cast
        vote = row.entries * _ENTRY_BYTES
        ballots = wave * vote * load.n_voting // max(load.n_scored, 1)
        piles = n_drawn * 2 * (row.table + 4) + load.n_voting * row.table + n_drawn * row.tree
        per_row = _tally_bytes(problem) + 3 * ballots + 4 * kept.per_row
        return cls(
            memory=fixed + max(budget.threads * allowance, problem.reading_bytes) + states,
            claim=max(allowance, problem.reading_bytes),
            wave=wave,
            span_rows=max(_FEWEST_ROWS, allowance // 2 // per_row),
            refusal=_refusal(problem, load, budget, fixed, states),
            cast=cast,
            scratch=tables
            + budget.threads * (piles + 4 * load.n_voting * vote)
            + load.n_scored * _tally_bytes(problem) // 2,
            batch_rows=min(max(_FEWEST_ROWS, allowance // 24 // (row.table + vote + 32)), 2**16),
            node_rows=allowance * 3 // 4 // (row.table + row.growing),
            page_bytes=allowance // 5,
        )


@dataclass(frozen=True)
class _RowBytes:
    table: int
    tree: int  # At most, for each row that is drawn.
    entries: int

    @classmethod
    def of(cls, problem: Problem, recipe: Recipe) -> Self:
        n_outputs, leaf = len(problem.default), int(recipe.min_samples_leaf)
        n_targets, entries = n_outputs, n_outputs
        if recipe.classifies:
            is_cut_short = recipe.max_depth or recipe.min_weight_fraction_leaf
            n_targets, entries = 1, n_outputs if is_cut_short else min(n_outputs, leaf)
        # A leaf has two nodes, a start and a category rule; a drawn row counts about 1.6 times.
        tree = (64 + 12 * min(entries, leaf if recipe.classifies else entries)) * min(1, 1.6 / leaf)
        return cls(problem.n_features + 8 * (n_targets + 2), math.ceil(tree), entries)

    @property
    def growing(self) -> int:
        return 60 + 2 * self.tree  # The tree is copied out of its workspace.


def tree_bytes(problem: Problem, recipe: Recipe) -> int:
    """Return about how large one tree is, at most."""
    n_drawn = problem.census.n_rows * recipe.share_drawn(problem.n_units)
    return math.ceil(n_drawn * _RowBytes.of(problem, recipe).tree)


def _tally_bytes(problem: Problem) -> int:
    return 100 + 56 * len(problem.default)


def _fixed_bytes(problem: Problem) -> int:
    """The groups' index; and the bins with their sample, where the reserve does not hold them."""
    groups = problem.census.group_sizes
    bins = problem.n_features * 8 * (2 * min(problem.census.n_rows, 4096) + 1024)
    return _GROUP_BYTES * (0 if groups is None else len(groups)) + max(0, bins - _RESERVED)


def _refusal(
    problem: Problem, load: Load, budget: Budget, fixed: int, states: int
) -> BudgetError | None:
    gathers = load.states(problem).gathered
    return (
        budget.refusal(
            f"Indexing {problem.n_features:,} features and the groups, if any,",
            fixed,
            "Give the workers more memory, or use fewer features or larger groups.",
        )
        or budget.refusal(
            f"Reading a chunk of {problem.block_rows:,} rows",
            problem.reading_bytes,
            "Give the workers more memory, or write smaller chunks with to_zarr.",
        )
        or budget.refusal(
            gathering(load.n_scored)
            if gathers
            else f"Ranking {load.n_scored:,} rows by each class",
            fixed + states * 4 / 3,  # The trees need the rest.
            STREAMING if gathers else "Give the workers more memory, or leave out that metric.",
        )
    )
