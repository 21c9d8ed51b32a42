"""A split's rule is the set of bins that go right, as 256 bits.

Thresholds and category subsets thus share one test. Rule t sends bins above t right, missing
values among them; rule MISSING_LEFT + t sends missing values left. A tree's own category
subsets follow from FIRST_SUBSET on.
"""

import numpy as np

from dvalid.native.compiling import inlined
from dvalid.native.machine import Pointer

N_BINS = 256
MISSING = 255
MISSING_LEFT = 256
FIRST_SUBSET = 512
RULE_BYTES = 32

_bins = np.arange(N_BINS)
_above = _bins > _bins[:, None]
THRESHOLD_RULES = np.packbits(
    np.concatenate([_above, _above & (_bins != MISSING)]), axis=1, bitorder="little"
)


@inlined
def goes_right(rules: Pointer, rule: int, code: int) -> int:
    """Return 1 if a rule sends a bin right, else 0."""
    return (np.int64(rules[rule * RULE_BYTES + (code >> 3)]) >> (code & 7)) & 1  # type: ignore[return-value]


@inlined
def flip(rules: Pointer, rule: int, code: int) -> None:
    """Send a bin to the other side."""
    rules[rule * RULE_BYTES + (code >> 3)] ^= 1 << (code & 7)
