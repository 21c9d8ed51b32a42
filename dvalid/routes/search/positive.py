"""A search that is fitted on bare arrays must be told which class the dataset calls positive."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dvalid.routes.models import parts
from dvalid.routes.search.tuning import Tuner
from dvalid.target import Target


def told(models: Sequence[Any], target: Target) -> Sequence[Any]:
    """Return private models in which every search knows the positive class."""
    if target.classes is None or target.n_classes != 2 or target.positive != 0:
        return models  # The last class is a search's default.
    return _Told(models, target.classes.tolist()[0])


@dataclass(frozen=True)
class _Told(Sequence[Any]):
    """It holds no model itself, so those of a large grid stay unmade."""

    models: Sequence[Any]
    label: Any

    def __len__(self) -> int:
        return len(self.models)

    def __getitem__(self, number: Any) -> Any:
        for part in parts(model := self.models[number]):
            if isinstance(part, Tuner) and part.pos_label is None:
                part.pos_label = self.label
        return model
