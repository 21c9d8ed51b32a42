"""Least squares, plain and penalised."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg.lapack import dposv

from dvalid.arrays import Floats
from dvalid.routes.moments.factors import Doubt
from dvalid.routes.moments.recipes import Step
from dvalid.routes.moments.rules import Attributes, Linear
from dvalid.routes.moments.samples import Cloud, Sample


@dataclass(frozen=True)
class System:
    """A few rows that pose the same least-squares problem as a sample."""

    X: Floats
    Y: Floats
    x_centre: Floats
    y_centre: Floats
    weight: float

    @classmethod
    def of(cls, sample: Sample, step: Step) -> System:
        """Return the problem that a model solves."""
        centred, class_weight = (
            step.params.get("fit_intercept", True),
            step.params.get("class_weight"),
        )
        key = "system", centred, repr(class_weight)
        return sample.remember(key, lambda: cls._of(sample, centred, class_weight))

    @classmethod
    def _of(cls, sample: Sample, centred: bool, class_weight: Any) -> Self:
        p = sample.n_features
        cloud = sample.whole if sample.labels is None else _with_signs(sample, class_weight)
        root, centre = cloud.root, cloud.mean
        if not centred:
            centre = -np.pad(sample.offset, (0, len(centre) - len(sample.offset)))
            root = np.vstack([root, np.sqrt(cloud.weight) * (cloud.mean - centre)])
        return cls(root[:, :p], root[:, p:], centre[:p], centre[p:], cloud.weight)

    @property
    def is_wide(self) -> bool:
        """Whether it has fewer rows than features."""
        return len(self.X) < len(self.X.T)

    @cached_property
    def products(self) -> tuple[Floats, Floats]:
        """The two sides of the normal equations; if it is wide, of those for the rows' weights."""
        if self.is_wide:
            return self.X @ self.X.T, self.Y
        return self.X.T @ self.X, self.X.T @ self.Y

    @cached_property
    def decomposition(self) -> tuple[Floats, Floats, Floats]:
        """The singular values, the axes as columns, and the targets along each."""
        left, values, axes = np.linalg.svd(self.X, full_matrices=False)
        return values, axes.T, left.T @ self.Y

    def inverses(self, step: Step) -> Floats:
        """Return what ridge or plain least squares divides by along each axis, inverted."""
        values = self.decomposition[0]
        least = 1e-15 if "alpha" in step.params else step["tol"] * values[0]
        divisors = values**2 + step.params.get("alpha", 0)
        # Along an axis without spread, a penalty alone holds the coefficient.
        return np.where((values > least) | bool(step.params.get("alpha")), 1 / divisors, 0)

    def along_axes(self, step: Step) -> Floats:
        """Return the coefficients, from the singular values."""
        values, axes, targets = self.decomposition
        return axes @ (targets * (values * self.inverses(step))[:, None])

    def rule(self, coef: Floats) -> Linear:
        """Return the rule with these coefficients."""
        return Linear(coef, self.y_centre - self.x_centre @ coef)


def signs(n_classes: int) -> Floats:
    """Return each class's targets. Two classes have one score, the gap between their columns."""
    return (2 * np.eye(n_classes) - 1) / (2 if n_classes == 2 else 1)


def class_factors(sample: Sample, class_weight: Any) -> Floats:
    """Return what the weights of each class's rows are multiplied by."""
    if not class_weight:
        return np.ones(len(sample.classes))
    if class_weight == "balanced":
        return sample.counts.mean() / sample.counts
    from sklearn.utils.class_weight import compute_class_weight

    return compute_class_weight(class_weight, classes=sample.labels, y=sample.labels)  # type: ignore[no-any-return]


def _with_signs(sample: Sample, class_weight: Any) -> Cloud:
    if (k := len(sample.classes)) < 2:
        raise Doubt
    factors = class_factors(sample, class_weight)
    if not (weights := sample.weights * factors).any():
        raise Doubt
    within = sample.within(factors)
    within = np.hstack([within, np.zeros((len(within), k))])
    means = np.hstack([sample.means, signs(k)])
    return Cloud.pool(int(sample.counts.sum()), weights, means, within)


def least_squares(sample: Sample, step: Step) -> tuple[Linear, Attributes]:
    """Fit a LinearRegression."""
    system = System.of(sample, step)
    if step["positive"]:
        from scipy.optimize import nnls

        return system.rule(np.array([nnls(system.X, y)[0] for y in system.Y.T]).T), dict

    def attributes() -> dict[str, Any]:
        rank = int(np.count_nonzero(system.inverses(step)))
        return {"rank_": rank, "singular_": system.decomposition[0]}

    return system.rule(system.along_axes(step)), attributes


def ridge(sample: Sample, step: Step) -> tuple[Linear, Attributes]:
    """Fit a Ridge or a RidgeClassifier."""
    system = System.of(sample, step)
    if not sample.is_precise and step["fit_intercept"]:
        # Far quicker than singular values, and as exact as the cross-products that came before.
        gram, cross = system.products
        penalised = gram.copy()
        penalised.ravel()[:: len(gram) + 1] += step["alpha"]
        _, coef, failed = dposv(penalised.T, cross, lower=True, overwrite_a=True)
        if not failed:
            return system.rule(system.X.T @ coef if system.is_wide else coef), dict
    return system.rule(system.along_axes(step)), dict


def elastic_net(sample: Sample, step: Step) -> tuple[Linear, Attributes]:
    """Fit a Lasso or an ElasticNet: scikit-learn's solver takes the same steps on these rows."""
    from sklearn import config_context
    from sklearn.linear_model import enet_path

    system = System.of(sample, step)
    scale = np.sqrt(len(system.X) / system.weight)
    X = np.asfortranarray(system.X * scale)
    options = {name: step[name] for name in ("positive", "tol", "max_iter")}
    options |= {"l1_ratio": step.params.get("l1_ratio", 1.0), "alphas": [step["alpha"]]}
    options |= {"precompute": False, "check_input": False, "return_n_iter": True, "random_state": 0}
    with config_context(skip_parameter_validation=True):
        paths = [enet_path(X, y * scale, **options) for y in system.Y.T]
    _, coefs, gaps, counts = zip(*paths, strict=True)

    def attributes() -> dict[str, Any]:
        return {"dual_gap_": np.squeeze(gaps)[()], "n_iter_": np.squeeze(counts).tolist()}

    return system.rule(np.hstack(coefs)), attributes
