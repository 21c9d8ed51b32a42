"""Collect the verdicts of a study, from its checkpoint where that has them."""

from collections.abc import Callable
from typing import Any

from dvalid.results.randomization import Provisional, Verdict
from dvalid.routes.permuted.procedure import Procedure
from dvalid.routes.permuted.series import Series
from dvalid.routes.problem import Problem


def collect(
    procedure: Procedure,
    problem: Problem,
    n_permutations: int,
    show: Callable[[list[Verdict | None]], Any],
) -> list[Verdict | None]:
    """Return the verdict on the true targets, then on each permutation.

    `show` makes a partial result of those that there are so far.
    """
    checkpoint, numbers = problem.checkpoint, range(n_permutations + 1)
    verdicts: list[Verdict | None] = [None] * len(numbers)
    keys: list[str] = []
    if checkpoint:
        request = procedure.request
        study = checkpoint.key(
            *(checkpoint.data_key(problem.source), problem.seed, problem.shortcuts),
            *(procedure.model, procedure.splitter, request.split.fingerprint, request.scoring),
        )
        keys = [checkpoint.key("verdict", study, number) for number in numbers]
        verdicts = list(map(checkpoint.get, keys))
    missing = [number for number in numbers if verdicts[number] is None]
    showing = problem.showing(lambda: show(verdicts.copy()))
    with showing, problem.engine.progress.counting(len(missing), "permutation") as advance:

        def receive(number: int, verdict: Verdict) -> None:
            verdicts[number] = verdict
            if checkpoint and not isinstance(verdict, Provisional):
                checkpoint.put(keys[number], verdict)
            advance(1)

        Series(procedure, problem, receive).run(missing)
    return verdicts
