"""Each row against its baseline, seed by seed."""

from statistics import fmean

from dgbench.reporting.rows import Row
from dgbench.reporting.sheet import Sheet
from dgbench.reporting.statistics import Comparison, compare, within
from dgbench.run import METHOD_GROUPS


def baselines(row: Row, sheet: Sheet) -> list[Row]:
    """The baseline method's row with the same shared settings. For an adaptation, the same without the OCR term.

    A baseline that the reader names, and that is one row, stands against every other.
    """
    if row.followup == "adapt":
        host = row.settings | {"adapt.ocr": 0}
        return [other for other in sheet.rows if other is not row and other.settings == host]
    name = sheet.baseline or "erm"
    if sheet.baseline and not row.followup:
        named = [other for other in sheet.rows if other.label == name]
        if len(named := named or [other for other in sheet.rows if other.algorithm == name]) == 1:
            return [] if row in named else named
    if row.algorithm == name:
        return []
    found = [
        other
        for other in sheet.rows
        if other.algorithm == name and other.without(METHOD_GROUPS) == row.without(METHOD_GROUPS)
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
        found = baselines(row, sheet)
        if len(found) == 1 and not sheet.lost(row) and not sheet.lost(found[0]):
            ours, theirs = sheet.averages[row], sheet.averages[found[0]]
            if shared := [seed for seed in ours if seed in theirs]:
                differences[row] = [ours[seed] - theirs[seed] for seed in shared]
                levels[row] = fmean(theirs[seed] for seed in shared)
    results = zip(differences, compare(list(differences.values()), sheet.margin, sheet.sequential), strict=True)
    return {row: within(result, levels[row]) for row, result in results}
