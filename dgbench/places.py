"""Where data and caches live: the setting, else the environment, else the user's standard folders."""

import os
from pathlib import Path
from typing import Any

from platformdirs import user_cache_dir, user_data_dir


def data_dir(request: dict[str, Any]) -> Path:
    return Path(request.get("data_dir") or os.getenv("DGBENCH_DATA_DIR") or user_data_dir("dgbench")).expanduser()


def cache_dir(request: dict[str, Any]) -> Path:
    return Path(request.get("cache_dir") or os.getenv("DGBENCH_CACHE_DIR") or user_cache_dir("dgbench")).expanduser()


def builtin(name: str) -> Path:
    """`conf` or `sweeps`: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def config_dirs() -> list[Path]:
    """The user's own come first, so that their files win."""
    places = [Path.cwd() / "conf", Path.cwd() / "sweeps", builtin("conf"), builtin("sweeps")]
    return [place for place in dict.fromkeys(places) if place.is_dir()]
