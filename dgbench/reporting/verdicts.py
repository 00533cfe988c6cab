"""The table of each method against ERM."""

import math
from dataclasses import asdict

from dgbench.reporting.cells import Sheet
from dgbench.reporting.compare import comparisons
from dgbench.reporting.layout import EMPTY, Table, identity
from dgbench.reporting.notes import budget
from dgbench.reporting.statistics import MOST_SEEDS, Comparison

SCOPE = (
    "Intervals cover the choice of seeds on these domains, not new domains, and each holds for its own row. "
    "Verdicts are Holm-corrected over the table at the 5% level. Undecided does not mean equal."
)


def interval(result: Comparison) -> str:
    return f"{result.difference:+z.1f}" + (
        "" if math.isnan(result.low) else f" [{result.low:+.1f}, {result.high:+.1f}]"
    )


def verdict(result: Comparison, brief: bool = False) -> str:
    if brief or not math.isnan(result.p):
        return result.verdict
    return f"undecided ({'one seed' if result.n < 2 else 'no spread'})"


def against_erm(sheet: Sheet) -> Table | None:
    results = comparisons(sheet)
    if not results:
        return None
    caption = f"Paired t-test on each seed's average over targets, in points; {budget(sheet)}."
    header = ["Algorithm", "Seeds", "Difference (95% interval)", "p (Holm)", "Verdict", "Detectable", "Seeds needed"]
    table = Table(f"Against ERM: {sheet.title}", caption, header, notes=[SCOPE])
    for row, result in results.items():
        needed = result.seeds_needed
        table.body.append(
            [
                row.label,
                str(result.n),
                interval(result),
                EMPTY if math.isnan(result.p_holm) else f"{result.p_holm:.2g}",
                verdict(result),
                EMPTY
                if math.isnan(needed)
                else "none"
                if math.isnan(result.detectable)
                else f"{result.detectable:.1f}",
                EMPTY if math.isnan(needed) else f"over {MOST_SEEDS:,}" if math.isinf(needed) else f"about {needed}",
            ]
        )
        table.data.append(identity(sheet, row) | asdict(result))
    if any(not math.isnan(result.seeds_needed) for result in results.values()):
        table.notes.append(
            "Detectable: the true gap that these seeds would find 80% of the time. "
            "Seeds needed: how many would find the observed gap as often. Both are rough when seeds are few."
        )
    if left := [row.label for row in sheet.rows if row not in results and row.algorithm != "erm"]:
        table.notes.append(
            f"Not compared, for a lost seed or no ERM row with the same settings and seeds: {', '.join(left)}."
        )
    return table
