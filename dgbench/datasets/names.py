"""Names of domains and classes, however they are spelt."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from dgbench.errors import require

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "crossval"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def name_key(name: object) -> str:
    """Equal for names that differ only in case, spaces, underscores or the encoding of accents.

    A gap between two digits counts, as in cam_1_11 and cam_11_1.
    """
    text = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name)).casefold())
    return re.sub(r"(?<!\d) | (?!\d)", "", text)


def unify(names: pd.Series, within: pd.Series, rename: dict, known: Iterable[str], option: str) -> pd.Series:
    """Rename, then give each name one spelling: the known one, or else the one that most of `within` use."""
    exact = {str(old): str(new) for old, new in rename.items()}
    loose = {name_key(old): new for old, new in exact.items()}
    renamed = {name: exact.get(name, loose.get(name_key(name), name)) for name in names.unique()}
    names = names.map({old: unicodedata.normalize("NFC", new) for old, new in renamed.items()})
    uses = sorted(set(zip(within.tolist(), names.tolist(), strict=True)))
    seen: dict[tuple[str, str], str] = {}
    for place, name in uses:
        other = seen.setdefault((place, name_key(name)), name)
        require(
            other == name,
            f"{place} has both '{other}' and '{name}'; spell them alike or clearly apart, or map them with {option}",
        )
    by_use = [name for name, _ in Counter(name for _, name in uses).most_common()]
    spelling = {name_key(name): name for name in [*reversed(by_use), *known]}
    return names.map({name: spelling[name_key(name)] for name in by_use})
