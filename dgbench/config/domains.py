"""Which domains each run trains on and holds out."""

import csv
from itertools import combinations
from typing import Any, NamedTuple

from dgbench.datasets.names import name_key
from dgbench.errors import require, unknown


class Roles(NamedTuple):
    sources: list[str]
    targets: list[str]
    chosen: bool  # by the user, rather than by leaving a domain out


def split_names(text: str) -> list[str]:
    """Comma-separated names, in either kind of quotes if they hold commas."""
    quote = '"' if '"' in text else "'"
    return [name.strip() for name in next(csv.reader([text], quotechar=quote, skipinitialspace=True), [])]


def alternatives(value: Any, domains: list[str]) -> list[list[str]]:
    """`a,b` is two alternatives, and `[a,b]` one with two domains. A domain's own name is never split."""
    spelling = {name_key(name): name for name in domains}
    if isinstance(value, list):
        groups = [[str(name) for name in value]]
    elif name_key(text := str(value)) in spelling:
        groups = [[text]]
    elif text.startswith("[") and text.endswith("]"):
        groups = [split_names(part) for part in text[1:-1].split("],[")]
    else:
        groups = [[name] for name in split_names(text)]
    return [[spelling.get(name_key(name), name) for name in group] for group in groups] or [[""]]


def check_known(target: Any, sources: Any, datasets: list[list[str]]) -> None:
    """In a sweep over datasets, a name needs to be a domain of only one of them."""
    domains = list(dict.fromkeys(name for names in datasets for name in names))
    for kind, value, words in (("target", target, ["all", "none"]), ("source", sources, ["each", "null"])):
        for name in (name for group in alternatives(value, domains) for name in group if value is not None):
            if name not in (*domains, *words):
                raise unknown(kind, name, [*domains, words[0]])


def roles(target: Any, sources: Any, domains: list[str], pairs: bool) -> list[Roles]:
    def others(names: list[str]) -> list[str]:
        return [name for name in domains if name not in names]

    source_sets: list[list[str] | None] = []
    for group in alternatives("null" if sources is None else sources, domains):
        source_sets += [None] if group == ["null"] else [[name] for name in domains] if group == ["each"] else [group]
    found = []
    for train in source_sets:
        for group in alternatives(target, domains):
            if group == ["all"]:
                target_sets = [[name] for name in domains] if train is None else [others(train)]
            else:
                target_sets = [[] if group == ["none"] else group]
            for held in target_sets:
                used = others(held) if train is None else train
                if set(used + held) <= set(domains) and not set(used) & set(held):
                    require(used, f"no domain is left to train on: the dataset has {', '.join(domains)}")
                    chosen = len(held) > 1 or bool(others(used + held))
                    found.append(Roles(others(others(used)), others(others(held)), chosen))
    if pairs:
        require(len(domains) >= 3, "the leave-one-out rule needs three domains or more")
        require(not any(role.chosen for role in found), "the leave-one-out rule needs one target and all other sources")
        wanted = {name for role in found for name in role.targets}
        found += [
            Roles(others(list(pair)), list(pair), False) for pair in combinations(domains, 2) if wanted & set(pair)
        ]
    return found
