"""seed=auto in simulated studies of five methods: how often it errs, and how many seeds it takes.

A seed's difference has a standard deviation of 1 point, and so does the margin. Usage: verdicts.py [STUDIES]
"""

import math
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import stats

import dgbench
from dgbench.reporting.statistics import ALPHA, compare, looks

METHODS, MOST, MARGIN = 5, 100, 1.0
REAL = Path(__file__).parent.parent / "results/published/pacs_auto_resnet18"
Noise = Callable[[np.random.Generator], np.ndarray]  # [baseline and methods, seed]
SHAPE = (1 + METHODS, MOST)


def noises() -> dict[str, Noise]:
    sketch = dgbench.select(REAL, where={"target": "sketch"}).groupby("algorithm").accuracy
    real = sketch.transform(lambda scores: scores - scores.mean()).to_numpy()
    real, skewed = real / real.std(), np.array([[0.0]] + [[math.sqrt(2)]] * METHODS)
    return {
        "normal": lambda random: random.normal(size=SHAPE),
        f"real runs on sketch (skew {stats.skew(real):.1f})": lambda random: random.choice(real, SHAPE),
        # All the noise is the methods', or the baseline's would cancel their skew.
        "gamma (skew -1)": lambda random: skewed * (4 - random.gamma(4, size=SHAPE)) / 2,
    }


def sequential(differences: np.ndarray) -> tuple[list[str], list[int]]:
    """As a study goes: a decided method keeps the seeds that it has."""
    seeds, verdicts = [0] * METHODS, ["undecided"] * METHODS
    for look in looks(MOST):
        seeds = [look if verdict == "undecided" else n for n, verdict in zip(seeds, verdicts, strict=True)]
        results = compare([values[:n] for values, n in zip(differences, seeds, strict=True)], MARGIN, sequential=True)
        if "undecided" not in (verdicts := [result.verdict for result in results]):
            break
    return verdicts, seeds


def fixed_design(differences: np.ndarray, decided: float) -> float:
    """The fewest seeds at which a t-test decides as large a share, or 99% of them. The gap is known to it."""
    for n in range(2, MOST + 1):
        mean, error = differences[..., :n].mean(-1), stats.sem(differences[..., :n], axis=-1)
        reach = stats.t.ppf(1 - ALPHA / METHODS / 2, n - 1) * error
        if ((abs(mean) > reach) | (abs(mean) + reach < MARGIN)).mean() >= min(decided, 0.99):
            return n
    return math.nan


def main() -> None:
    studies = int(sys.argv[1]) if sys.argv[1:] else 2000
    print("| Noise | True gap | Studies with a false verdict | Decided | Within 8 seeds | Mean seeds | Fixed design |")
    print("|:--|--:|--:|--:|--:|--:|--:|")
    for name, noise in noises().items():
        for gap in (0, 0.5, MARGIN, -MARGIN, 4) if name == "normal" else (0, MARGIN, -MARGIN):
            random = np.random.default_rng(0)
            scores = np.array([noise(random) for _ in range(studies)]) / math.sqrt(2)
            differences = gap + scores[:, 1:] - scores[:, :1]
            verdicts, seeds = map(np.array, zip(*map(sequential, differences), strict=True))
            untrue = {"better": gap <= 0, "worse": gap >= 0, "equivalent": abs(gap) >= MARGIN}
            wrong = np.isin(verdicts, [verdict for verdict in untrue if untrue[verdict]]).any(1).mean()
            decided = (verdicts != "undecided").mean()
            shares = f"{wrong:.1%} | {decided:.1%} | {(seeds <= 8).mean():.0%}"
            print(
                f"| {name} | {gap:g} | {shares} | {seeds.mean():.1f} | {fixed_design(differences, decided)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
