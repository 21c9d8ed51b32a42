"""A model that tunes itself."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_array

from dvalid.data.dataset import Dataset
from dvalid.estimators.front import Front
from dvalid.results.choice import Rule
from dvalid.results.layouts import sweep_result
from dvalid.routes.choice import fit_whole
from dvalid.routes.journeys import Journey, travel
from dvalid.routes.models import classifies, configured, definite_seed
from dvalid.routes.problem import Problem
from dvalid.routes.schemes import as_splitter, split_attrs
from dvalid.routes.search.tuning import Tuning
from dvalid.studies.grids import Field
from dvalid.studies.run import Run


class Search(Front):
    """Sweep a grid on the training rows, then refit the chosen candidate on all of them.

    Cross-validating a search is double (nested) cross-validation: the fair figure for a tuned
    model. Its candidates take their usual routes, so it works at any size where they do.

    Parameters
    ----------
    model, grid, cv
        As for `sweep`. The folds are cut from the rows that the search is fitted on.
    metric : name, scorer or `Metric`, optional
        What decides; by default `error` or `mse`.
    rule, simpler
        As for `best_params`.
    pos_label : optional
        The positive one of two classes, for `metric`. By default the dataset's, or else the last.
    random_state : int, optional
        Seeds `cv=<int>`. By default it is the study's seed, or else 0, as for the models.

    Attributes
    ----------
    best_params_ : dict
    best_estimator_ : estimator
    best_index_ : int
        The chosen `candidate` of `result_`.
    chosen_ : str
        The choice as JSON, as a study's `chosen` has it.
    result_ : xarray.Dataset
        The sweep. Its best score is optimistic.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> search = Search(KNeighborsClassifier(), {"n_neighbors": [100, 9]})
    >>> search.fit(*load_iris(return_X_y=True)).best_params_
    {'n_neighbors': 9}
    """

    def __init__(
        self,
        model: Any,
        grid: Any,
        *,
        cv: Any = 5,
        metric: Any = None,
        rule: str = "best",
        simpler: tuple[str, str] | None = None,
        pos_label: Any = None,
        random_state: Any = None,
    ) -> None:
        self.model = model
        self.grid = _lasting(grid)
        self.cv = _lasting(cv)
        self.metric = metric
        self.rule = rule
        self.simpler = simpler
        self.pos_label = pos_label
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune and refit on arrays, on the current Dask client or this machine's cores.

        For a store or any other dataset, use `dvalid.fit`.
        """
        rows = self._rows(X, y, sample_weight, groups)
        if isinstance(rows["X"], np.ndarray) and rows["X"].ndim == 2:
            check_array(rows["X"], dtype=None, ensure_all_finite=False, ensure_min_samples=2)
        data = Dataset(**rows)
        with Run(progress=False).start(data, classifies(self)) as problem:
            return self.fit_on(problem)

    @property
    def best_estimator_(self) -> Any:
        """The chosen candidate, fitted on all rows."""
        return self._fitted

    def tuning(self) -> Tuning:
        """Return the checked settings, for dvalid's routes."""
        seeded = configured(self, {}, 0)  # As a study seeds it by default, so that the two agree.
        seed = definite_seed(seeded.random_state)
        field = Field.of(seeded.model, seeded.grid, seed)
        splitter, rule = as_splitter(seeded.cv, seed), Rule.of(self.rule, self.simpler)
        return Tuning(field.candidates, field.models, splitter, self.metric, rule, self.pos_label)

    def fit_on(self, problem: Problem) -> Self:
        """Tune and refit on a dataset that is on an engine, for dvalid's routes."""
        tuning = self.tuning()
        request = tuning.request(problem)
        attrs = Run(random_state=problem.seed).provenance(problem, self.model)
        attrs |= split_attrs(tuning.splitter, request)
        (ledger,) = travel([Journey(problem, tuning.models, request)])
        best = tuning.choose(ledger)
        self.adopt(fit_whole(clone(tuning.models[best]), problem))
        self.best_index_, self.best_params_ = best, dict(tuning.candidates[best].params)
        self.chosen_ = tuning.described(best)
        self.result_ = sweep_result(ledger, tuning.candidates, attrs)
        return self

    @property
    def _template(self) -> Any:
        is_named = isinstance(self.model, Mapping) and self.model
        return next(iter(self.model.values())) if is_named else self.model


def _lasting(value: Any) -> Any:
    """A generator can be neither cloned nor read twice. All else stays the very same object."""
    if isinstance(value, Mapping) and any(isinstance(own, Iterator) for own in value.values()):
        return {name: _lasting(own) for name, own in value.items()}
    return list(value) if isinstance(value, Iterator) else value
