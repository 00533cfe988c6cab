"""seed=auto: adding seeds until each comparison is decided.

The rounds are a function of the results, so a repeated command passes through the finished ones and goes on.
"""

from collections.abc import Iterator
from typing import NamedTuple

from dgbench import store
from dgbench.errors import require
from dgbench.hashing import key_of
from dgbench.reporting.compare import baselines, comparisons
from dgbench.reporting.rows import group_rows
from dgbench.reporting.sheet import View, sheets_of
from dgbench.reporting.statistics import Comparison, expected_seeds, looks
from dgbench.run import Run
from dgbench.study.expand import Study

USUAL_SPREAD = 1.2  # points, of one seed's difference on PACS; it stands in until a study has its own


class Question(NamedTuple):
    """A comparison that is still open. Rows are known by their settings."""

    row: bytes
    baseline: bytes
    methods: int  # in its table
    so_far: Comparison | None


def by_row(runs: list[Run]) -> dict[bytes, list[Run]]:
    rows = group_rows([store.Record(run, run.folder) for run in runs])
    return {key_of(row.settings): [record.run for record in row.records] for row in rows}


class Rounds:
    def __init__(self, study: Study) -> None:
        self.study, self.request, self.first = study, study.runs[0].request, by_row(study.runs)
        self.seeds, self.records = 0, dict[str, store.Record]()
        self.questions = self._open([store.Record(run, run.folder) for run in study.runs])
        require(self.questions, "seed=auto needs a method to compare with algorithm=erm, on a held-out domain")

    def _open(self, records: list[store.Record]) -> list[Question]:
        found = []
        for sheet in sheets_of(records, View.of_study(self.request)):
            results = comparisons(sheet)
            paired = {row: hosts[0] for row in sheet.rows if len(hosts := baselines(row, sheet)) == 1}
            for row, host in paired.items():
                if not self.seeds or (row in results and results[row].verdict == "undecided"):
                    found.append(Question(key_of(row.settings), key_of(host.settings), len(paired), results.get(row)))
        return found

    def __iter__(self) -> Iterator[list[Run]]:
        """Each round's runs, which the caller carries out before it asks for the next."""
        self.study.runs = []
        for look in looks(self.request.max_seeds):
            rows = by_row(self.study.runs_of(range(self.seeds, look)))
            wanted = {row for question in self.questions for row in question[:2]} if self.seeds else rows.keys()
            runs = list({run.id: run for row in rows if row in wanted for run in rows[row]}.values())
            self.study.runs, self.seeds = self.study.runs + runs, look
            yield runs
            self.records |= {run.id: store.find(run) for run in runs}
            if not all(record.finished for record in self.records.values()):
                return
            self.questions = self._open(list(self.records.values()))
            if not self.questions:
                return

    def further(self, greatest: bool) -> list[Run]:
        """After the current round, a run of seed 0 for each that is expected, or that there can be."""
        ends: dict[bytes, int] = {}
        for row, baseline, methods, so_far in self.questions:
            gap, spread = (so_far.difference, so_far.spread) if so_far and so_far.spread > 0 else (0, USUAL_SPREAD)
            most = self.request.max_seeds
            end = most if greatest else expected_seeds(gap, spread, self.request.margin, methods, most)
            ends |= {name: max(end, ends.get(name, 0)) for name in (row, baseline)}
        return [run for row, end in ends.items() for _ in range(self.seeds, end) for run in self.first[row]]
