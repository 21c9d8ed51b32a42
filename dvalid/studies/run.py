"""The options that every study takes, and what its result records about it."""

import copy
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypedDict

from dvalid.arrays import Array
from dvalid.data.dataset import Dataset
from dvalid.engine.budget import as_bytes
from dvalid.engine.checkpoint.folder import Folder
from dvalid.engine.checkpoint.keeper import Checkpoint
from dvalid.engine.checkpoint.modules import versions
from dvalid.engine.start import start_engine
from dvalid.errors import InputError, OptionError, one_of, whole_number
from dvalid.results.layouts import SCHEMA
from dvalid.results.saved import Showcase
from dvalid.routes.models import seeded
from dvalid.routes.problem import Problem
from dvalid.routes.schemes import as_splitter
from dvalid.studies.columns import blaming_columns


class RunOptions(TypedDict, total=False):
    """The keyword arguments of every study; see `Run`."""

    client: Any
    checkpoint: Any
    memory_limit: int | str | None
    random_state: int
    shortcuts: bool
    progress: bool | None


@dataclass(frozen=True, kw_only=True)
class Run:
    """How a study runs.

    Parameters
    ----------
    client : distributed.Client, optional
        By default the current client, else this machine's cores.
    checkpoint : path or URL, optional
        A folder that keeps finished work, from which the same call resumes.
    memory_limit : int or str, optional
        Bytes per worker, such as "2GB". By default the workers' own, or this machine's.
    random_state : int
        Seeds `cv=<int>`, and estimators whose own seed is None.
    shortcuts : bool
        False sends scikit-learn's models down the plain refit route.
    progress : bool, optional
        By default, on in a terminal or a notebook.
    """

    client: Any = None
    checkpoint: Any = field(default=None, repr=False)  # A URL may hold a password.
    memory_limit: int | str | None = None
    random_state: int = 0
    shortcuts: bool = True
    progress: bool | None = None

    def __new__(cls, **options: Any) -> Self:
        """Refuse an unknown keyword of a study, for which Python would name this class."""
        if unknown := sorted(set(options) - set(RunOptions.__annotations__)):
            raise OptionError(
                f"{unknown[0]}= is not an argument of this call. Beside its own, it takes "
                f"{', '.join(RunOptions.__annotations__)}. Groups and weights go in a dv.Dataset."
            )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        whole_number("random_state", self.random_state, least=0)
        as_bytes(self.memory_limit)
        one_of("shortcuts", self.shortcuts, True, False)

    @cached_property
    def _folder(self) -> Folder | None:
        return None if self.checkpoint is None else Folder.at(self.checkpoint)

    def splitter(self, cv: Any) -> Any:
        """Return what `cv=` stands for. A checkpoint needs the same folds in the next run."""
        splitter = as_splitter(cv, self.random_state)
        if self.checkpoint is None or getattr(splitter, "random_state", 0) is not None:
            return splitter
        return seeded(copy.copy(splitter), self.random_state)

    @contextmanager
    def start(
        self, data: Dataset, classifies: bool | None, classes: Array | None = None
    ) -> Iterator[Problem]:
        """Put a dataset on the engine, for as long as the study lasts."""
        if folder := self._folder:
            folder.mark()
        limit = as_bytes(self.memory_limit)
        with blaming_columns(data), start_engine(self.client, self.progress, limit) as engine:
            problem = Problem.of(engine, data.source, classifies, data.pos_label, classes)
            problem = replace(problem, seed=int(self.random_state), shortcuts=self.shortcuts)
            if folder is None:
                yield problem
                return
            with Checkpoint(folder, problem.data, Showcase(folder).partial) as checkpoint:
                yield replace(problem, checkpoint=checkpoint)

    def keep[Result](self, result: Result) -> Result:
        """Return a study's finished result, having saved it in the checkpoint if there is one."""
        if self._folder:
            Showcase(self._folder).finished(result)
        return result

    def refuse_checkpoint(self, call: str) -> None:
        """Refuse a checkpoint on behalf of a call that has no finished parts to keep."""
        if self.checkpoint is not None:
            raise InputError(
                f"{call} takes no checkpoint: only studies, such as sweep and oob_error, keep "
                "their work. Leave checkpoint= out."
            )

    def provenance(self, problem: Problem, model: Any = None) -> dict[str, Any]:
        """Return a result's attributes, as the numbers and text that any format can store."""
        source, checkpoint = problem.source, problem.checkpoint
        attrs = {
            "schema_version": SCHEMA,
            "random_state": int(self.random_state),
            "data_fingerprint": checkpoint.data_key(source) if checkpoint else source.fingerprint(),
            "n_rows": problem.census.n_rows,
            "n_unlabelled": source.n_rows - problem.census.n_rows,
            "n_filled_chunks": sum(column.n_filled for column in source.columns.values()),
            "versions": json.dumps(versions()),
        }
        if (target := problem.target).classes is not None and target.n_classes == 2:
            attrs["pos_label"] = str(target.classes[target.positive])
        if model is not None:
            names = map(str, model) if isinstance(model, Mapping) else [type(model).__name__]
            attrs["estimator"] = ", ".join(names)
        return attrs
