"""How many bits are in use in files that store 16. Cameras and scanners often fill only 10, 12 or 14."""

import pandas as pd

from dgbench.datasets.names import name_key
from dgbench.errors import require, some

USUAL = (8, 10, 12, 14, 16)
ENOUGH = 5  # images; fewer may just be dark


def evident_depth(deep: pd.DataFrame) -> int | None:
    """The depth that these surveyed files fill, if they leave no doubt."""
    bits = int(deep.peak.max()).bit_length()
    spread = deep.bright.median() - deep.low.min()  # small if a few hot pixels or an offset make the peak
    if bits in USUAL and spread >= 2**bits / 8 and (bits == 16 or len(deep) >= ENOUGH):
        return bits
    return None


def require_fit(deep: pd.DataFrame, bits: int, remedy: str) -> None:
    beyond = deep.path[deep.bright >= 2**bits]
    require(beyond.empty, f"these hold values beyond {bits} bits: {some(beyond)}; {remedy}")


def value_range(deep: pd.DataFrame) -> str:
    return f"{deep.low.min()} to {deep.peak.max()}"


def depths(table: pd.DataFrame, given: int | dict[str, int] | None) -> dict[str, int]:
    """For each domain that has such files. Each is judged alone, so that no domain decides how another is read."""
    by_domain = {str(domain): rows for domain, rows in table[table.deep].groupby("domain")}
    if given is None:
        found = {domain: evident_depth(rows) for domain, rows in by_domain.items()}
        ranges = some(f"{domain} holds {value_range(rows)}" for domain, rows in by_domain.items())
        require(
            None not in found.values() and len(set(found.values())) < 2,
            f"it is unclear how many bits the 16-bit files use ({ranges}). Say so with dataset.bits=N, "
            "or 'dataset.bits={DOMAIN:N,...}' if the domains differ; or convert the files to 8 bits",
        )
        return {domain: bits for domain, bits in found.items() if bits}
    asked = given if isinstance(given, dict) else dict.fromkeys(by_domain, given)
    by_key = {name_key(domain): bits for domain, bits in asked.items()}
    for domain, rows in by_domain.items():
        require(name_key(domain) in by_key, f"dataset.bits does not give the depth of {domain}")
        require_fit(rows, by_key[name_key(domain)], "change dataset.bits")
    return {domain: by_key[name_key(domain)] for domain in by_domain}


def depth_for_model(deep: pd.DataFrame, trained: int | None, given: int | None) -> int:
    """For files to be predicted by a model that was trained on that depth, or on none."""
    remedy = "say how many bits they use with --bits N, which is dataset.bits in training"
    if deep.empty:
        return 16
    evident = evident_depth(deep)
    far_darker = trained and evident and evident <= trained - 4
    bits = given or (None if far_darker else trained or evident)
    require(bits, f"the 16-bit files hold {value_range(deep)}; {remedy}")
    assert bits is not None
    require_fit(deep, bits, remedy)
    return bits
