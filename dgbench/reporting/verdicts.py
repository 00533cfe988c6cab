"""The table of each method against the baseline."""

import math
from dataclasses import asdict

from dgbench.errors import some
from dgbench.reporting.compare import baselines, comparisons
from dgbench.reporting.layout import EMPTY, Table, identity
from dgbench.reporting.notes import budget
from dgbench.reporting.rows import Row, text
from dgbench.reporting.sheet import Sheet
from dgbench.reporting.statistics import MOST_SEEDS, Comparison


def scope(sheet: Sheet) -> str:
    test = "Seeds were added until a verdict, so intervals hold at every look" if sheet.sequential else "Paired t-test"
    return f"{test}; all of the table's intervals hold together with 95% confidence."


def baseline_name(sheet: Sheet) -> str:
    return "the method without OCR" if sheet.followup == "adapt" else sheet.baseline or "ERM"


def interval(result: Comparison, margin: float) -> str:
    def end(value: float) -> str:
        """With the digits that it takes to show which side of 0 or of the margin it lies on."""
        digits = next((n for n in (1, 2, 3) if abs(round(value, n)) not in (0, margin)), 1)
        return f"{value:+.{digits}f}"

    return f"{result.difference:+z.1f}" + (
        "" if math.isnan(result.low) else f" [{end(result.low)}, {end(result.high)}]"
    )


def verdict(result: Comparison, brief: bool = False) -> str:
    if brief or not math.isnan(result.p):
        return result.verdict
    return f"undecided ({'one seed' if result.n < 2 else 'no spread'})"


def answer(sheet: Sheet, results: dict[Row, Comparison]) -> str:
    points = f"{text(sheet.margin)} point{'' if sheet.margin == 1 else 's'}"
    meanings = {"better": "better", "worse": "worse", "equivalent": f"within {points} of it", "undecided": "undecided"}
    parts = []
    for kind, meaning in meanings.items():
        if names := [row.label for row, result in results.items() if result.verdict == kind]:
            parts.append(f"{some(names, 6)} {'is' if len(names) == 1 else 'are'} {meaning}")
    return f"Against {baseline_name(sheet)}, {'; '.join(parts)}; this covers these domains, not new ones."


def _outlook(result: Comparison) -> list[str]:
    if math.isnan(needed := result.seeds_needed):
        return [EMPTY, EMPTY]
    detectable = "none" if math.isnan(result.detectable) else f"{result.detectable:.1f}"
    return [detectable, f"over {MOST_SEEDS:,}" if math.isinf(needed) else f"about {needed}"]


def against_baseline(sheet: Sheet) -> Table | None:
    results = comparisons(sheet)
    if not results:
        return None
    caption = f"Each seed's average over targets, in points; {budget(sheet)}. {scope(sheet)}"
    table = Table(
        f"Against {baseline_name(sheet)}: {sheet.title}", caption, ["Algorithm", "Seeds", "Difference", "Verdict"]
    )
    table.header[2] += " (95% interval)"
    table.notes, outlook = [answer(sheet, results)], any(not math.isnan(r.seeds_needed) for r in results.values())
    for row, result in results.items():
        table.body.append([row.label, str(result.n), interval(result, sheet.margin), verdict(result)])
        table.body[-1] += _outlook(result) if outlook else []
        how = {"baseline": baselines(row, sheet)[0].label, "margin": sheet.margin, "sequential": sheet.sequential}
        table.data.append(identity(sheet, row) | asdict(result) | how)
    if outlook:
        table.header += ["Detectable", "Seeds needed"]
        table.notes.append(
            "Detectable: the gap that these seeds would find 80% of the time. Seeds needed: how many would find the "
            "observed gap as often. Both are rough; seed=auto adds seeds until there is a verdict."
        )
    name = sheet.baseline or "erm"
    if left := [row.label for row in sheet.rows if row not in results and name not in (row.algorithm, row.label)]:
        table.notes.append(
            f"Not compared, for a lost seed or no baseline with the same settings and seeds: {', '.join(left)}."
        )
    return table
