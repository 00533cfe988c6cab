"""Where data and caches live: the setting, else the environment, else the user's standard folders."""

import os
import sysconfig
from pathlib import Path

from platformdirs import user_cache_dir, user_data_dir

from dgbench.keys import Request


def data_dir(request: Request) -> Path:
    return Path(request.data_dir or os.getenv("DGBENCH_DATA_DIR") or user_data_dir("dgbench")).expanduser()


def cache_dir(request: Request) -> Path:
    return Path(request.cache_dir or os.getenv("DGBENCH_CACHE_DIR") or user_cache_dir("dgbench")).expanduser()


def absolute(path: str | None) -> str | None:
    return path and str(Path(path).expanduser().absolute())


def is_installed(file: Path) -> bool:
    """Whether a module belongs to Python or to an installed package. An editable install's modules do not."""
    return bool({"site-packages", "dist-packages"} & set(file.parts)) or file.is_relative_to(
        sysconfig.get_path("stdlib")
    )


def builtin(name: str) -> Path:
    """`conf` or `sweeps`: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def config_dirs() -> list[Path]:
    """The user's own come first, so that their files win."""
    places = [Path.cwd() / "conf", Path.cwd() / "sweeps", builtin("conf"), builtin("sweeps")]
    return [place for place in dict.fromkeys(places) if place.is_dir()]
