"""Downloads, from a server on this machine."""

import io
import json
import os
import shutil
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import TINY, catalog_of, make_tree, opt_in, picture

from dgbench.datasets.download import files_digest


def zipped(root, extra=None):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path in sorted(Path(root).rglob("*.png")):
            archive.write(path, Path("repo-main/kfold", path.relative_to(root)))
        for name, content in (extra or {}).items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def declare():
    """Declares a benchmark `toy` with the given sources, each a path on the local server."""
    make_tree("original")
    digest = files_digest(catalog_of("dataset=folder", "dataset.path=original"))
    picture(99).save(make_tree("altered") / "a/cat/000.png")
    good = zipped("original")
    bodies = {
        "/good": good,
        "/cut": good,
        "/page": b"<html>Quota exceeded</html>",
        "/fewer": zipped(make_tree("fewer", images=5)),
        "/altered": zipped("altered"),
        "/escape": zipped("original", {"../../../escaped.txt": "x"}),
    }
    for domain in "abc":
        for part, numbers in (("train", range(1, 6)), ("crossval", [0])):
            lines = [f"{domain}/{name}/{number:03}.png 1\n" for name in ("cat", "dog") for number in numbers]
            bodies[f"/lists/{domain}_{part}_kfold.txt"] = "".join(lines).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = bodies.get(self.path, b"no")
            self.send_response(200 if self.path in bodies else 403)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if self.path == "/cut" else body)

        def log_message(self, *arguments):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def write(*paths):
        address = f"http://127.0.0.1:{server.server_port}"
        sources = [{"url": f"{address}/{path}"} for path in paths]
        config = {
            "_target_": "dgbench.datasets.folder.list_folder",
            "name": "toy",
            "benchmark": {"folders": ["TOY"], "domains": dict.fromkeys("abc", 12), "classes": ["cat", "dog"]},
            "download": {"terms": "For tests only.", "digest": digest, "sources": sources, "lists": f"{address}/lists"},
        }
        Path("conf/dataset").mkdir(parents=True, exist_ok=True)
        Path("conf/dataset/toy.yaml").write_text(json.dumps(config))

    yield write
    server.shutdown()
    server.server_close()


FAULTS = ("refused", "cut", "page", "fewer", "altered", "escape")


def left_in_data():
    return sorted(name for name in os.listdir("data") if not name.endswith(".lock"))


def test_each_fault_is_named_and_leaves_nothing(declare, cli, tmp_path):
    declare(*FAULTS)
    message = cli("download", "toy", fails=True).err
    causes = ("403", "IncompleteRead", "web page", "10 images instead of 12", "files are not those", "unsafe path")
    assert all(cause in message for cause in (*causes, "For tests only.", "--from"))
    assert left_in_data() == [] and not list(tmp_path.parent.rglob("escaped.txt"))


def test_the_next_source_is_tried_and_a_study_can_fetch_for_itself(declare, cli):
    declare(*FAULTS, "good")
    assert "dgbench download toy" in cli("dataset=toy", fails=True).err
    cli("dataset=toy", *TINY, "download=true", "split=official", "target=a")
    assert left_in_data() == ["TOY", "toy_splits"]
    assert "already there" in cli("download", "toy").err


def test_a_wrong_copy_is_never_replaced(declare, cli):
    declare("good")
    shutil.copytree("altered", "data/TOY")
    assert "does not verify" in cli("download", "toy", fails=True).err
    assert Path("data/TOY/a/cat/000.png").read_bytes() == Path("altered/a/cat/000.png").read_bytes()


def tar_with_links():
    with tarfile.open("copy.tar.gz", "w:gz") as archive:
        link = tarfile.TarInfo("kfold/out")
        link.type, link.linkname = tarfile.SYMTYPE, str(Path("outside").absolute())
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("kfold/out/escaped.txt"), io.BytesIO())
        archive.add("original", "kfold")
    return "copy.tar.gz"


def parquet():
    paths = sorted(Path("original").rglob("*.png"), reverse=True)
    rows = [
        {
            "image": {"bytes": path.read_bytes(), "path": path.name},
            "domain": path.parts[1],
            "label": int(path.parts[2] == "dog"),
        }
        for path in paths
    ]
    features = json.dumps({"info": {"features": {"label": {"names": ["cat", "dog"]}}}})
    pq.write_table(pa.Table.from_pylist(rows).replace_schema_metadata({"huggingface": features}), "train.parquet")
    return "train.parquet"


@pytest.mark.parametrize("make", [lambda: "original", tar_with_links, parquet])
def test_a_copy_can_be_imported(make, declare, cli):
    declare()
    Path("outside").mkdir()
    cli("download", "toy", "--from", make())
    assert catalog_of("dataset=toy").digest == catalog_of("dataset=folder", "dataset.path=original").digest
    assert os.listdir("outside") == []


@opt_in("DGBENCH_TEST_PACS", "the folder of the real PACS")
def test_an_archive_of_the_real_pacs_verifies(cli):
    archive = shutil.make_archive("pacs", "tar", Path(os.environ["DGBENCH_TEST_PACS"]).resolve())
    assert "pacs verifies" in cli("download", "pacs", "--from", archive).err
