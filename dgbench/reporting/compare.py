"""Each row against its baseline, seed by seed."""

from statistics import fmean

from dgbench.reporting.cells import Sheet
from dgbench.reporting.rows import Row
from dgbench.reporting.statistics import Comparison, compare, within
from dgbench.run import METHOD_GROUPS


def baselines(row: Row, rows: list[Row]) -> list[Row]:
    """ERM with the same shared settings. For an adaptation, the same method without the OCR term."""
    if row.followup == "adapt":
        host = row.settings | {"adapt.ocr": 0}
        return [other for other in rows if other is not row and other.settings == host]
    if row.algorithm == "erm":
        return []
    found = [
        other
        for other in rows
        if other.algorithm == "erm" and other.without(METHOD_GROUPS) == row.without(METHOD_GROUPS)
    ]
    searched_alike = [other for other in found if _shared_search(other) == _shared_search(row)]
    return searched_alike if len(found) > 1 else found


def _shared_search(row: Row) -> dict:
    drawn = next((record.run.search for record in row.records if record.run.search), {})
    return {key: spec for key, spec in drawn.items() if "." not in key}


def comparisons(sheet: Sheet) -> dict[Row, Comparison]:
    """A row that lost a seed is left out: the seeds that survived are not a fair sample of it."""
    differences, levels = {}, {}
    for row in sheet.rows:
        found = baselines(row, sheet.rows)
        if len(found) == 1 and not sheet.lost(row) and not sheet.lost(found[0]):
            ours, theirs = sheet.averages[row], sheet.averages[found[0]]
            if shared := [seed for seed in ours if seed in theirs]:
                differences[row] = [ours[seed] - theirs[seed] for seed in shared]
                levels[row] = fmean(theirs[seed] for seed in shared)
    results = zip(differences, compare(list(differences.values())), strict=True)
    return {row: within(result, levels[row]) for row, result in results}
