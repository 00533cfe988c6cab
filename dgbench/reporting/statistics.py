"""What a few paired seeds support. Pure functions of arrays."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

ALPHA, POWER, MOST_SEEDS = 0.05, 0.8, 1000


def mean_and_error(values: Sequence[float], ddof: int = 1) -> tuple[float, float]:
    """One seed has no standard error, rather than one of 0."""
    if len(values) < 2:
        return (values[0] if len(values) else math.nan), math.nan
    return float(np.mean(values)), float(np.std(values, ddof=ddof) / math.sqrt(len(values)))


@dataclass
class Comparison:
    n: int
    difference: float = math.nan
    low: float = math.nan  # the 95% interval, for this comparison alone
    high: float = math.nan
    p: float = math.nan
    p_holm: float = math.nan
    verdict: str = "undecided"
    detectable: float = math.nan  # the true gap that these seeds would find 80% of the time
    seeds_needed: float = math.nan  # to find the observed gap 80% of the time; infinite past MOST_SEEDS


def holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def power(effect: float, n: int, alpha: float) -> float:
    """Of a two-sided paired t-test, to find a gap of `effect` standard deviations with the right sign."""
    from scipy.special import nctdtr, stdtrit

    missed = nctdtr(n - 1, effect * math.sqrt(n), stdtrit(n - 1, 1 - alpha / 2))
    return 1.0 if math.isnan(missed) else 1 - missed  # SciPy gives NaN where a miss is too unlikely to represent


def within(result: Comparison, baseline: float) -> Comparison:
    """With no difference beyond 100 points, and no detectable gap that a score cannot reach from that baseline."""
    low, high = (float(np.clip(end, -100, 100)) for end in (result.low, result.high))
    possible = result.detectable <= max(baseline, 100 - baseline)
    return replace(result, low=low, high=high, detectable=result.detectable if possible else math.nan)


def compare(differences: Sequence[Sequence[float]]) -> list[Comparison]:
    """A paired t-test for each method's per-seed differences from its baseline, Holm-corrected over all of them."""
    results = [Comparison(len(values), mean_and_error(values)[0]) for values in differences]
    # Identical differences give no estimate of the noise; on small test sets they are a coincidence.
    tested = [
        (result, values)
        for result, values in zip(results, differences, strict=True)
        if len(values) > 1 and np.ptp(values) > 1e-9
    ]
    if not tested:
        return results
    from scipy.special import nctdtrinc, stdtr, stdtrit  # scipy.stats would take a second to import

    for result, values in tested:
        error = mean_and_error(values)[1]
        reach = float(stdtrit(result.n - 1, 1 - ALPHA / 2)) * error
        result.p = 2 * float(stdtr(result.n - 1, -abs(result.difference) / error))
        result.low, result.high = result.difference - reach, result.difference + reach
    alpha = ALPHA / len(tested)  # the level that Holm's first step asks for
    for (result, values), adjusted in zip(tested, holm(np.array([result.p for result, _ in tested])), strict=True):
        result.p_holm = float(adjusted)
        if adjusted < ALPHA:
            result.verdict = "better" if result.difference > 0 else "worse"
            continue
        spread = float(np.std(values, ddof=1))
        critical = stdtrit(result.n - 1, 1 - alpha / 2)
        result.detectable = spread * float(nctdtrinc(result.n - 1, 1 - POWER, critical)) / math.sqrt(result.n)
        hedges = 1 - 3 / (4 * max(result.n, 3) - 5)  # few seeds overstate a gap relative to its spread
        result.seeds_needed = seeds_needed(hedges * abs(result.difference) / spread, result.n + 1, alpha)
    return results


def seeds_needed(effect: float, least: int, alpha: float) -> float:
    counts = range(least, MOST_SEEDS + 1)
    index = bisect_left(counts, POWER, key=lambda n: power(effect, n, alpha))
    return counts[index] if index < len(counts) else math.inf
