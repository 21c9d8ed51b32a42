"""Names for the array types that the layers hand to each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Features = Any
"""Rows of X as an estimator takes them: an array, a DataFrame or a CSR matrix."""
