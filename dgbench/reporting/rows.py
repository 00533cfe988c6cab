"""Which runs may share a row of a table, and which rows a table."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dgbench.errors import unknown
from dgbench.hashing import key_of
from dgbench.run import DATA_VERSION, FOLLOWUP_GROUPS, METHOD_GROUPS, group_of
from dgbench.store import Record

ORDER = ("erm", "groupdro", "irm", "mldg", "mldg_first_order", "vrex", "ocr")
FOLLOWUP_ORDER = ("none", "joint", "dann", "shot", "bn", "tent", "cotta", "fgsm", "bim", "pgd")
LABELS = {"dataset.digest": "data", "algorithm._version_": "code", DATA_VERSION: "data_rules", "split.digest": "splits"}
COLUMNS = ("adapt.ocr", "attack.epsilon")  # shown beside the followup's name, not as a variant


@dataclass(eq=False)
class Row:
    settings: dict[str, Any]
    records: list[Record]
    variant: str = ""

    def __post_init__(self) -> None:
        run = self.records[0].run
        self.dataset, self.backbone, self.protocol = run.dataset, run.settings["backbone"], run.protocol
        self.origin, self.algorithm = run.settings.get("origin", "dgbench"), run.method
        self.metric, self.sites = run.metric, (tuple(run.validation_sites), tuple(run.test_sites))
        self.followup, self.chosen_sources = run.followup.group if run.followup else None, run.chosen_sources

    @property
    def label(self) -> str:
        return f"{self.algorithm} ({self.variant})" if self.variant else self.algorithm

    @property
    def table_key(self) -> tuple:
        names = self.dataset, self.backbone, self.protocol, self.origin
        return *names, self.followup or "", self.chosen_sources, self.metric, self.sites

    def without(self, groups: Sequence[str]) -> dict[str, Any]:
        return {key: value for key, value in self.settings.items() if group_of(key) not in (*groups, "search")}

    def order(self) -> tuple:
        followup = self.settings[self.followup] if self.followup else ""
        ranks = [
            known.index(name) if name in known else len(known)
            for known, name in ((ORDER, self.algorithm), (FOLLOWUP_ORDER, followup))
        ]
        numbers = [(key, value) for key, value in sorted(self.settings.items()) if isinstance(value, int | float)]
        return ranks[0], self.algorithm, ranks[1], followup, numbers, self.variant


def text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}" if float(f"{value:g}") == value else repr(value)
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def group_rows(records: list[Record], tune: Sequence[str] = ()) -> list[Row]:
    """A row's runs agree in every setting but those in `tune`."""
    keys = {key for record in records for key in record.run.settings} if tune else set()
    for key in set(tune) - keys:
        raise unknown("key for --tune", key, sorted(key for key in keys if "._" not in key))
    groups: dict[bytes, list[Record]] = defaultdict(list)
    settings_of = {}
    for record in records:
        run = record.run
        followup = run.followup
        settings = run.settings | ({"draw": run.draw} if followup else {})
        for name in ["sources"] if followup else ["sources", *tune]:  # chosen sources make columns, not rows
            settings.pop(name, None)
        identity = key_of(settings, run.chosen_sources)
        groups[identity].append(record)
        settings_of[identity] = settings
    rows = [row for identity, group in groups.items() for row in _by_search(settings_of[identity], group, tune)]
    for table in by_table(rows).values():
        _name_variants(table)
    return sorted(rows, key=lambda row: (row.table_key, row.order()))


def _by_search(settings: dict[str, Any], records: list[Record], tune: Sequence[str]) -> list[Row]:
    """Draws from different ranges are different rows. The defaults, draw 0, belong to each."""
    defaults, drawn, searches = [], defaultdict(list), {}
    for record in records:
        if search := {key: spec for key, spec in record.run.search.items() if key not in tune}:
            searches[name := key_of(search)] = search
            drawn[name].append(record)
        else:
            defaults.append(record)
    if len(searches) < 2:
        return [Row(settings, records)]
    keys = {key for search in searches.values() for key in search}
    return [
        Row(settings | {f"search.{key}": search.get(key, "off") for key in keys}, defaults + drawn[name])
        for name, search in searches.items()
    ]


def by_table(rows: list[Row]) -> dict[tuple, list[Row]]:
    tables = defaultdict(list)
    for row in rows:
        tables[row.table_key].append(row)
    return tables


def _name_variants(rows: list[Row]) -> None:
    def scope(row: Row, key: str) -> tuple:
        """A method's own key is compared among that method's rows, and any other among all."""
        group = group_of(key)
        if group in METHOD_GROUPS or key.startswith("search.algorithm."):
            return key, row.algorithm
        return (
            (key, row.settings.get(group))
            if group in (*FOLLOWUP_GROUPS, "augment", "head") and key != group
            else (key,)
        )

    keys = sorted({key for row in rows for key in row.settings} - {*METHOD_GROUPS, *FOLLOWUP_GROUPS, *COLUMNS})
    values = defaultdict(set)
    for row in rows:
        for key in keys:
            if key in row.settings or not key.startswith("search."):
                values[scope(row, key)].add(text(row.settings.get(key)))
    for row in rows:
        differing = [key for key in keys if key in row.settings and len(values[scope(row, key)]) > 1]
        row.variant = ", ".join(
            f"{LABELS.get(key, key)}={text(row.settings[key])[: 8 if key in LABELS else None]}" for key in differing
        )
