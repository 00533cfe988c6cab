"""Which domains each run trains on and holds out."""

import csv
from itertools import combinations
from typing import Any, NamedTuple

from dgbench.datasets.names import name_key
from dgbench.errors import require, some, unknown

MOST_FOLDS, FOLDS = 20, 5  # past the first, target=all holds domains out in the second number of folds


class Roles(NamedTuple):
    sources: list[str]
    targets: list[str]
    chosen: bool  # by the user, rather than by leaving a domain out
    fixed: dict[str, list[str]] = {}  # the validation and test sites, where there are any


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


def check_known(config: dict[str, Any], datasets: list[list[str]]) -> None:
    """In a sweep over datasets, a name needs to be a domain of only one of them."""
    domains = list(dict.fromkeys(name for names in datasets for name in names))
    for key, kind, words in (
        ("target", "target", ["all", "each", "none"]),
        ("sources", "source", ["each", "null"]),
        ("validation", "validation site", ["null"]),
        ("test", "test site", ["null"]),
    ):
        for name in (name for group in alternatives(config[key], domains) for name in group if config[key] is not None):
            if name not in (*domains, *words):
                raise unknown(kind, name, [some(domains, 30), words[0]])


def roles(config: dict[str, Any], domains: list[str], pairs: bool) -> list[Roles]:
    """Validation and test sites keep their role in every run. The other domains take turns."""
    fixed: dict[str, list[str]] = {}
    for key in ("validation", "test"):
        names = {name for group in alternatives(config[key], domains) for name in group if config[key] is not None}
        fixed |= {key: sites} if (sites := [name for name in domains if name in names]) else {}
    taken = [name for sites in fixed.values() for name in sites]
    named = [name for key in ("target", "sources") for group in alternatives(config[key], domains) for name in group]
    twice = {name for name in taken if (taken + named).count(name) > 1}
    require(not twice, f"{some(sorted(twice))} cannot have two roles among target, sources, validation and test")
    require(not (pairs and "validation" in fixed), "give validation or the leave-one-out rule, not both")
    free = [name for name in domains if name not in taken]
    target = "none" if config["target"] == "all" and fixed and len(free) == 1 else config["target"]
    return [role._replace(fixed=fixed) for role in _turns(target, config["sources"], free, pairs)]


def _folds(domains: list[str], each: bool) -> list[list[str]]:
    count = len(domains) if each or len(domains) <= MOST_FOLDS else FOLDS
    return [domains[number::count] for number in range(count)]


def _turns(target: Any, sources: Any, domains: list[str], pairs: bool) -> list[Roles]:
    def others(names: list[str]) -> list[str]:
        left_out = set(names)
        return [name for name in domains if name not in left_out]

    source_sets: list[list[str] | None] = []
    for group in alternatives("null" if sources is None else sources, domains):
        source_sets += [None] if group == ["null"] else [[name] for name in domains] if group == ["each"] else [group]
    found = []
    for train in source_sets:
        for group in alternatives(target, domains):
            in_turn = group in (["all"], ["each"])
            if in_turn:
                target_sets = _folds(domains, group == ["each"]) if train is None else [others(train)]
            else:
                target_sets = [[] if group == ["none"] else group]
            for held in target_sets:
                used = others(held) if train is None else train
                if set(used + held) <= set(domains) and not set(used) & set(held):
                    require(used, f"no domain is left to train on: the dataset has {some(domains, 30) or 'no other'}")
                    chosen = (len(held) > 1 and not (in_turn and train is None)) or bool(others(used + held))
                    found.append(Roles(others(others(used)), others(others(held)), chosen))
    if pairs:
        require(len(domains) >= 3, "the leave-one-out rule needs three domains or more")
        single = not any(role.chosen or len(role.targets) > 1 for role in found)
        require(single, "the leave-one-out rule needs one target and all other sources")
        wanted = {name for role in found for name in role.targets}
        found += [
            Roles(others(list(pair)), list(pair), False) for pair in combinations(domains, 2) if wanted & set(pair)
        ]
    return found
