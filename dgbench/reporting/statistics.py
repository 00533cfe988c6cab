"""What paired seeds support. Pure functions of arrays."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

ALPHA, POWER, MOST_SEEDS = 0.05, 0.8, 1000
PRECISION = 0.5  # of the sequential test's prior on the gap in standard deviations; lower favours early decisions
TIES = 10  # from this many seeds, identical differences are no longer a coincidence of a small test set


def mean_and_error(values: Sequence[float], ddof: int = 1) -> tuple[float, float]:
    """One seed has no standard error, rather than one of 0."""
    if len(values) < 2:
        return (values[0] if len(values) else math.nan), math.nan
    return float(np.mean(values)), float(np.std(values, ddof=ddof) / math.sqrt(len(values)))


@dataclass
class Comparison:
    n: int
    difference: float = math.nan
    spread: float = math.nan  # the standard deviation of one seed's difference
    low: float = math.nan  # with 95% confidence, all the table's intervals hold their gaps
    high: float = math.nan
    p: float = math.nan
    p_adjusted: float = math.nan
    verdict: str = "undecided"
    detectable: float = math.nan  # the true gap that these seeds would find 80% of the time
    seeds_needed: float = math.nan  # to find the observed gap 80% of the time; infinite past MOST_SEEDS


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


def sequential_reach(n: int, alpha: float) -> float:
    """Half the width of Lai's (1976) confidence sequence, in standard deviations. It holds at every n at once.

    In the form of Wang and Ramdas, "Anytime-valid t-tests and confidence sequences for Gaussian means".
    """
    total = n + PRECISION
    root = (alpha**2 * PRECISION / total) ** (1 / n)
    return (
        math.sqrt((n - 1) / n * total * (1 - root) / (root * total - PRECISION))
        if root * total > PRECISION
        else math.inf
    )


def _test(n: int, t: float, alpha: float, sequential: bool) -> tuple[float, float]:
    """The p-value of a t statistic, and half the interval's width in standard deviations."""
    if sequential:
        explained = n * t**2 / (t**2 + n - 1) / (n + PRECISION)
        p = math.sqrt((n + PRECISION) / PRECISION) * (1 - explained) ** (n / 2)
        return min(1, p), sequential_reach(n, alpha)
    from scipy.special import stdtr, stdtrit  # scipy.stats would take a second to import

    return 2 * float(stdtr(n - 1, -abs(t))), float(stdtrit(n - 1, 1 - alpha / 2)) / math.sqrt(n)


def verdict_of(low: float, high: float, margin: float) -> str:
    if low > 0 or high < 0:
        return "better" if low > 0 else "worse"
    return "equivalent" if -margin < low and high < margin else "undecided"


def compare(differences: Sequence[Sequence[float]], margin: float = 1.0, sequential: bool = False) -> list[Comparison]:
    """For each method's per-seed differences from its baseline. The methods share the error rate equally.

    By a paired t-test, or if the number of seeds followed from their results, by its `sequential` form.
    """
    results = [Comparison(len(values), mean_and_error(values)[0]) for values in differences]
    for result, values in zip(results, differences, strict=True):
        n, alpha, gap = result.n, ALPHA / len(results), result.difference
        spread = float(np.std(values, ddof=1)) if n > 1 else 0
        if spread < 1e-9 and n < TIES:
            continue
        spread = max(spread, 1e-9)
        result.p, reach = _test(n, gap / spread * math.sqrt(n), alpha, sequential)
        result.p_adjusted = min(1, result.p * len(results))
        result.low, result.high = gap - reach * spread, gap + reach * spread
        result.verdict = verdict_of(result.low, result.high, margin)
        if result.verdict == "undecided" and not sequential:
            from scipy.special import nctdtrinc

            result.detectable = spread * float(nctdtrinc(n - 1, 1 - POWER, reach * math.sqrt(n))) / math.sqrt(n)
            hedges = 1 - 3 / (4 * max(n, 3) - 5)  # few seeds overstate a gap relative to its spread
            result.seeds_needed = seeds_needed(hedges * abs(gap) / spread, n + 1, alpha)
        result.spread = spread
    return results


def looks(most: int) -> list[int]:
    """The numbers of seeds at which seed=auto looks. The test allows any, but each look waits for the slowest run."""
    counts = [min(6, most)]
    while counts[-1] < most:
        counts.append(min(most, counts[-1] + max(2, counts[-1] // 6)))
    return counts


def expected_seeds(gap: float, spread: float, margin: float, methods: int, most: int) -> int:
    """The look at which such a gap and spread would be decided."""
    room = max(abs(gap), margin - abs(gap))
    return next((n for n in looks(most) if spread * sequential_reach(n, ALPHA / methods) < room), most)


def seeds_needed(effect: float, least: int, alpha: float) -> float:
    counts = range(least, MOST_SEEDS + 1)
    index = bisect_left(counts, POWER, key=lambda n: power(effect, n, alpha))
    return counts[index] if index < len(counts) else math.inf
