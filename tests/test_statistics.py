import math

import numpy as np
import pytest
from scipy import stats

from dgbench.reporting.statistics import compare, looks, power, sequential_reach


def test_it_is_a_paired_t_test_whose_methods_share_the_error_rate():
    erm, method = np.array([80.0, 82, 79, 85]), np.array([83.0, 84.5, 82.1, 88])
    better, worse = compare([method - erm, (erm - method) * [1, 1, 1, 1.5]])
    test = stats.ttest_rel(method, erm)
    assert (better.p, better.low, better.high) == pytest.approx((test.pvalue, *test.confidence_interval(0.975)))
    assert (better.verdict, worse.verdict, better.p_adjusted) == ("better", "worse", pytest.approx(2 * test.pvalue))


@pytest.mark.parametrize("sequential", [False, True])
def test_the_interval_the_p_value_and_the_verdict_agree(sequential):
    random, seen = np.random.default_rng(0), set()
    for _ in range(150):
        gaps, margin = random.normal(0, 1, (3, 1)), random.uniform(0.3, 2)
        for result in compare(random.normal(gaps, 0.7, (3, random.integers(2, 30))), margin, sequential):
            inside, apart = -margin < result.low and result.high < margin, result.p_adjusted < 0.05
            assert (result.verdict == "better", result.verdict == "worse") == (result.low > 0, result.high < 0)
            assert apart == (result.verdict in ("better", "worse")) and (result.verdict == "equivalent") == (
                inside and not apart
            )
            seen.add(result.verdict)
    assert len(seen) == 4


def test_looking_after_each_round_keeps_the_error_rate():
    """Five methods that all equal their baseline. A t-test at the same looks errs far too often."""
    scores, wrong, naive = np.random.default_rng(0).normal(size=(2000, 6, 100)), False, False
    for n in looks(100):
        differences = scores[:, 1:, :n] - scores[:, :1, :n]
        t = np.abs(differences.mean(2)) / differences.std(2, ddof=1)
        wrong |= (t > sequential_reach(n, 0.01)).any(1)
        naive |= (t * math.sqrt(n) > stats.t.ppf(0.995, n - 1)).any(1)
    assert wrong.mean() <= 0.05 < naive.mean() / 2


def test_one_seed_or_no_spread_decides_nothing():
    for result in compare([[5.0], [2.0, 2.0, 2.0], [0.0, 0.0]]):
        assert result.verdict == "undecided" and math.isnan(result.low)
    assert compare([[0.0] * 10], sequential=True)[0].verdict == "equivalent"


def test_false_wins_are_rare_and_intervals_cover():
    random = np.random.default_rng(0)
    studies = [compare(scores[1:] - scores[0]) for scores in random.normal(size=(1000, 6, 3))]
    assert np.mean([any(result.verdict == "better" for result in study) for study in studies]) <= 0.05
    covered = np.mean([all(result.low < 0 < result.high for result in study) for study in studies])
    assert covered == pytest.approx(0.955, abs=0.015)


def test_the_suggested_seeds_find_a_true_gap_about_four_times_in_five():
    """Five methods and three seeds, as in the built-in studies. Gaps are in standard deviations."""
    random, rates = np.random.default_rng(0), []
    for gap in (0.5, 1.0, 2.0):
        hits = []
        for _ in range(250):
            pilot = compare(random.normal([[gap], [0], [0], [0], [0]], 1, (5, 3)))[0]
            if pilot.verdict == "undecided":
                again = random.normal([[gap], [0], [0], [0], [0]], 1, (5, min(pilot.seeds_needed, 1000)))
                hits.append(stats.ttest_1samp(again[0], 0).pvalue < 0.01)
        rates.append(np.mean(hits))
    assert min(rates) > 0.7 and np.mean(rates) == pytest.approx(0.8, abs=0.07), rates


def test_the_detectable_gap_is_found_four_times_in_five():
    gap = compare([[-1.0, 0.0, 1.0]])[0].detectable  # these have a standard deviation of 1
    draws = np.random.default_rng(0).normal(gap, 1, (20_000, 3))
    assert (stats.ttest_1samp(draws, 0, axis=1).pvalue < 0.05).mean() == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("seeds", [2, 3, 10, 1000])
def test_power_grows_with_the_gap(seeds):
    powers = np.array([power(effect, seeds, 0.005) for effect in np.geomspace(1e-3, 1e4, 80)])
    assert (np.diff(powers) > -1e-9).all() and powers[0] < 0.01 and powers[-1] > 0.99
