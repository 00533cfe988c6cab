"""Seeds and identities."""

import hashlib
import json
from pathlib import Path

import orjson


def seed_hash(*values: int | str) -> int:
    """The hash behind DomainBed's splits and draws. It hashes text, so NumPy integers would change it."""
    return int(hashlib.md5(str(values).encode(), usedforsecurity=False).hexdigest(), 16) % 2**31


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


def digest(value: object) -> str:
    return digest_bytes(json.dumps(value, sort_keys=True).encode())


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def key_of(*values: object) -> bytes:
    """Equal for equal settings, and quick enough to compute for every run of a large study."""
    return orjson.dumps(values, option=orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS)
