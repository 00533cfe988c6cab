"""Turning an archive or Parquet files into a tree of images, inside one scratch folder."""

import json
import shutil
import tarfile
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from dgbench.errors import UserError, require
from dgbench.files import human_size
from dgbench.progress import bar, say


def _check(names: Iterable[str], size: int, into: Path) -> None:
    for name in names:
        path = PurePosixPath(name.replace("\\", "/"))
        require(not path.is_absolute() and ".." not in path.parts, f"it holds the unsafe path {name}")
    free = shutil.disk_usage(into).free
    require(size < free, f"it unpacks to {human_size(size)}, and the disk has {human_size(free)} free")


def unpack_archive(archive: Path, into: Path) -> None:
    into.mkdir(exist_ok=True)
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            members = [member for member in tar if member.isfile()]  # links are left out
            _check(tar.getnames(), sum(member.size for member in members), into)
            tar.extractall(into, bar(members, "unpacking"), filter="data")
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as file:
            _check(file.namelist(), sum(member.file_size for member in file.infolist()), into)
            file.extractall(into, bar(file.namelist(), "unpacking"))
    else:
        raise UserError("it is not a whole zip or tar archive (a host that refuses often sends a web page instead)")


def unpack_parquet(files: list[Path], into: Path) -> None:
    """Hugging Face's layout: the columns image (bytes and path), domain and label."""
    from pyarrow.parquet import ParquetFile

    renamed = 0
    for number, file in enumerate(sorted(files)):
        table = ParquetFile(file)
        features = (
            json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            .get("info", {})
            .get("features", {})
        )
        rows = (row for batch in table.iter_batches(64) for row in batch.to_pylist())
        for position, row in enumerate(bar(rows, "unpacking", total=table.metadata.num_rows)):
            names = [features.get(column, {}).get("names") for column in ("domain", "label")]
            domain, label = (
                str(known[row[key]] if known else row[key])
                for key, known in zip(("domain", "label"), names, strict=True)
            )
            name = PurePosixPath(row["image"].get("path") or "").name
            _check([f"{domain}/{label}/{name}"], 0, into.parent)
            path = into / domain / label / name
            if not name or path.exists():
                path, renamed = into / domain / label / f"{number:03}_{position:07}.jpg", renamed + 1
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(row["image"]["bytes"])
    if renamed:
        say("warning: this copy lacks the original file names, so its random splits may differ from DomainBed's")
