"""Getting a benchmark into the data folder: whole and verified, or not at all."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pooch

from dgbench.datasets import findings
from dgbench.datasets.catalog import Catalog, MissingData, find_path, open_catalog
from dgbench.datasets.names import name_key
from dgbench.datasets.unpack import unpack_archive, unpack_parquet
from dgbench.errors import UserError, describe, require
from dgbench.files import locked
from dgbench.hashing import digest
from dgbench.keys import Benchmark, DatasetConfig, Download
from dgbench.progress import say


def files_digest(catalog: Catalog) -> str:
    """Of each image's bytes, domain and class, whatever the files are called."""
    table = catalog.table
    return digest(sorted(zip(table.domain, table.label, table.content, strict=True)))


def _benchmark(config: DatasetConfig) -> Benchmark:
    if config.benchmark is None:
        raise UserError(f"{config.name} is not a benchmark that needs downloading")
    return config.benchmark


def verify(config: DatasetConfig, root: Path) -> None:
    with tempfile.TemporaryDirectory() as cache:
        catalog = open_catalog(replace(config, path=str(root)), root, Path(cache))
    faults = findings.faults(catalog, config)
    require(not faults, "; ".join(faults))
    expected = config.download.digest if config.download else None
    require(
        expected in (None, files_digest(catalog)),
        f"the counts are right, but the files are not those of {catalog.name}",
    )


def find_root(config: DatasetConfig, tree: Path) -> Path:
    """The folder that holds the domains, however deep an archive put it."""
    domains, files = _benchmark(config).domains, _benchmark(config).files
    wanted = {name_key(name) for name in (*domains, *config.rename_domains)}
    for folder, subfolders, names in os.walk(tree):
        subfolders[:] = sorted(name for name in subfolders if name != "__MACOSX")
        here = {name.removesuffix(".gz") for name in names}
        if set(files) <= here if files else wanted & set(map(name_key, subfolders)):
            return Path(folder)
    require(not files, f"it has no folder with {', '.join(files)}")
    raise UserError(f"it has no folder named after a domain ({', '.join(domains)})")


def _retrieve(url: str, folder: Path, name: str) -> Path:
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 20)
    return Path(pooch.retrieve(url, None, name, folder, downloader=downloader))


def _obtain(config: DatasetConfig, source: dict[str, str], scratch: Path) -> Path:
    """The root of a copy of the source, inside `scratch`."""
    if "files_at" in source:
        for name in _benchmark(config).files:
            _retrieve(f"{source['files_at']}/{name}.gz", scratch / "tree", f"{name}.gz")
        return scratch / "tree"
    if "hub" in source:
        from huggingface_hub import snapshot_download

        place = scratch / "hub"
        snapshot_download(source["hub"], repo_type="dataset", allow_patterns="*.parquet", local_dir=place)
    else:
        place = _retrieve(source["url"], scratch, "archive") if "url" in source else Path(source["path"]).expanduser()
    require(place.exists(), "there is no such file or folder")
    tree = scratch / "tree"
    if parquet := ([place] if place.suffix == ".parquet" else list(place.rglob("*.parquet"))):
        unpack_parquet(parquet, tree)
    elif place.is_file():
        unpack_archive(place, tree)
    else:
        root = find_root(config, place)
        require(
            not scratch.resolve().is_relative_to(root.resolve()), "data_dir lies inside it; use it with dataset.path"
        )
        shutil.copytree(root, tree / "images", copy_function=shutil.copyfile)
        for folder, _, _ in os.walk(tree):
            os.chmod(folder, 0o755)  # the original may be read-only
        if (root.parent / "splits").is_dir():
            shutil.copytree(root.parent / "splits", tree / "splits", copy_function=shutil.copyfile)
    return find_root(config, tree)


@contextmanager
def _scratch(data_dir: Path, name: str) -> Iterator[Path]:
    """Beside the destination, so that the last step is a rename. The caller holds the dataset's lock."""
    folder = data_dir / f".{name}.partial"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _fetch_lists(config: DatasetConfig, address: str, data_dir: Path, lists: Path) -> None:
    try:
        with _scratch(data_dir, str(config.name)) as scratch:
            for domain, images in _benchmark(config).domains.items():
                names = [f"{domain}_{part}_kfold.txt" for part in ("train", "crossval")]
                files = [_retrieve(f"{address}/{name}", scratch / "lists", name) for name in names]
                require(sum(len(file.read_text().splitlines()) for file in files) == images, "they are incomplete")
            (scratch / "lists").rename(lists)
    except Exception as error:
        say(f"warning: could not get the split lists, which only protocol=dassl needs ({describe(error)[:200]})")


def download(config: DatasetConfig, data_dir: Path, origin: str | None = None) -> Path:
    _benchmark(config)
    name, offer = config.name, config.download or Download()
    sources = [{"url" if "://" in origin else "path": origin}] if origin else offer.sources
    if offer.terms:
        say(offer.terms)
    data_dir.mkdir(parents=True, exist_ok=True)
    lists = data_dir / f"{name}_splits"
    with locked(data_dir / f".{name}.lock"):
        try:
            place = find_path(config, data_dir)
        except MissingData:
            place = _install(config, sources, data_dir, lists)
        else:
            assert place is not None
            try:
                verify(config, place)
            except UserError as error:
                raise UserError(
                    f"{place} is there but does not verify: {error}. Move it away to get a new copy"
                ) from error
            say(f"{name} is already there, and verifies")
        if offer.lists and not origin and not lists.exists():
            _fetch_lists(config, offer.lists, data_dir, lists)
    return place


def _install(config: DatasetConfig, sources: list[dict[str, str]], data_dir: Path, lists: Path) -> Path:
    name, destination = str(config.name), data_dir / _benchmark(config).folders[0]
    causes = []
    for source in sources:
        label = next(iter(source.values()))
        say(f"Getting {name} from {label}")
        try:
            with _scratch(data_dir, name) as scratch:
                root = _obtain(config, source, scratch)
                verify(config, root)
                if (root.parent / "splits").is_dir() and not lists.exists():
                    shutil.copytree(root.parent / "splits", lists)
                destination.parent.mkdir(parents=True, exist_ok=True)
                root.rename(destination)
            say(f"{name} verifies")
            return destination
        except Exception as error:  # whatever went wrong with this source, the next may work
            causes.append(f"\n  {label}: {describe(error)[:400]}")
    raise UserError(
        f"could not get {name}.{''.join(causes)}\n"
        f"Get a copy by hand, then run: dgbench download {name} --from ARCHIVE_OR_FOLDER"
    )
