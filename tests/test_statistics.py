import math

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, f1_score

from dgbench.reporting.metrics import METRICS
from dgbench.reporting.statistics import compare, holm, power


def test_it_is_a_paired_t_test_with_holms_correction():
    erm, method = np.array([80.0, 82, 79, 85]), np.array([83.0, 84.5, 82.1, 88])
    better, worse = compare([method - erm, (erm - method) * [1, 1, 1, 1.5]])
    test = stats.ttest_rel(method, erm)
    assert (better.p, better.low, better.high) == pytest.approx((test.pvalue, *test.confidence_interval()))
    assert (better.verdict, worse.verdict, better.p_holm) == ("better", "worse", pytest.approx(2 * test.pvalue))
    assert holm(np.array([0.04, 0.01, 0.03, 0.5])).tolist() == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_one_seed_or_no_spread_decides_nothing():
    for result in compare([[5.0], [2.0, 2.0, 2.0], [0.0, 0.0]]):
        assert result.verdict == "undecided" and math.isnan(result.low)


def test_false_wins_are_rare_and_intervals_cover():
    random = np.random.default_rng(0)
    studies = [compare(scores[1:] - scores[0]) for scores in random.normal(size=(1000, 6, 3))]
    assert np.mean([any(result.verdict == "better" for result in study) for study in studies]) <= 0.05
    assert np.mean([result.low < 0 < result.high for study in studies for result in study]) == pytest.approx(
        0.95, abs=0.015
    )


def test_the_suggested_seeds_find_a_true_gap_about_four_times_in_five():
    """Five methods and three seeds, as in the built-in studies. Gaps are in standard deviations."""
    random, rates = np.random.default_rng(0), []
    for gap in (0.5, 1.0, 2.0):
        hits = []
        for _ in range(250):
            pilot = compare(random.normal([[gap], [0], [0], [0], [0]], 1, (5, 3)))[0]
            if pilot.verdict == "undecided":
                again = random.normal([[gap], [0], [0], [0], [0]], 1, (5, min(pilot.seeds_needed, 1000)))
                hits.append(holm(stats.ttest_1samp(again, 0, axis=1).pvalue)[0] < 0.05)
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


@pytest.mark.filterwarnings("ignore:y_pred contains")
@pytest.mark.parametrize("seed", range(5))
def test_class_metrics_are_scikit_learns(seed):
    true, predicted = np.random.default_rng(seed).integers([[0], [1]], [[4], [5]], (2, 30))
    expected = balanced_accuracy_score(true, predicted), f1_score(true, predicted, average="macro")
    counts = confusion_matrix(true, predicted, labels=range(7))
    assert [metric.function(counts) for metric in METRICS.values()] == pytest.approx(expected)
