import numpy as np
import pytest
from scipy import stats

from dvalid.randomness import permute, random_key, scramble, share_of


def test_streams_are_split_mix_64():
    expected = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert scramble(0, np.arange(1, 4)).tolist() == expected


def test_a_key_follows_each_of_its_parts_but_not_their_types():
    names = [(0, "a"), (1, "a"), (0, "b"), (0, "a", 0), (0, "a", 1, 23), (0, "a", 12, 3)]
    assert len({random_key(*name) for name in names}) == len(names)
    assert random_key(np.int32(1), "a", np.int64(2)) == random_key(1, "a", 2)


@pytest.mark.parametrize("size", [1, 2, 256, 257, 289, 290, 70_001])
def test_permute_is_one_permutation_whichever_numbers_are_asked_for(size):
    whole = permute(5, np.arange(size), size)
    assert np.array_equal(np.sort(whole), np.arange(size))
    for numbers in (np.arange(size)[::-3], np.arange(0)):
        assert np.array_equal(permute(5, numbers, size), whole[numbers])


def test_permute_reaches_past_32_bits():
    size = 10**10
    places = permute(5, np.arange(size - 2000, size), size)
    assert len(set(places)) == 2000
    assert stats.kstest(places / size, "uniform").pvalue > 0.001


@pytest.mark.parametrize("size", [20, 260, 1000])
def test_over_keys_places_and_gaps_between_neighbours_are_uniform(size):
    keys = [random_key(seed, "test") for seed in range(4000)]
    first, second = np.transpose([permute(key, np.arange(2), size) for key in keys])
    assert stats.chisquare(np.bincount(first * 20 // size, minlength=20)).pvalue > 0.001
    gaps = np.bincount((second - first) % size, minlength=size)[1:]
    assert stats.chisquare(gaps).pvalue > 0.001


def test_dealt_parts_are_independent_of_position_and_of_other_rows():
    n = 90_000
    parts = permute(random_key(0, "test"), np.arange(n), n) % 5
    others = [np.arange(n) * 50 // n, np.arange(n) % 300, np.roll(parts, 1), np.roll(parts, 300)]
    for other in others:
        table = stats.contingency.crosstab(parts, other).count
        assert 0.001 < stats.chi2_contingency(table).pvalue < 0.999


@pytest.mark.parametrize(
    ("fraction", "total", "share"),
    [(0.07, 100, 7), (5 / 9, 9, 5), (0.25, 10, 3), (1.0, 10**12, 10**12), (1e-12, 10, 1)],
)
def test_shares_round_up_from_the_typed_fraction(fraction, total, share):
    assert share_of(fraction, total) == share
