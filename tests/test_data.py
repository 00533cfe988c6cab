"""Folders, manifests and files as people really have them."""

import os
import shutil
import struct
import subprocess
import sys
import unicodedata
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import SHARED, TINY, catalog_of, fold_of, folder, make_tree, needs_shared, noise, one_run, picture, save

import dgbench
from dgbench.datasets.images import decode
from dgbench.pipeline.cache import open_images


@pytest.fixture
def tree():
    return make_tree("own")


@pytest.fixture
def clean(tree):
    return catalog_of(*folder()).digest


def test_clutter_changes_nothing(tree, clean):
    for name in (".DS_Store", "README.md", "a/Thumbs.db", "a/cat/._000.png", "image_list/a.txt", "b/notes/todo.txt"):
        (tree / name).parent.mkdir(exist_ok=True)
        (tree / name).write_bytes(b"junk")
    shutil.copytree(tree / "a", tree / "__MACOSX/a")
    shutil.copytree(tree / "a/cat", tree / "a/.ipynb_checkpoints")
    (tree / "c/empty").mkdir()
    (tree / "c/cat/loop").symlink_to(tree.absolute())
    assert catalog_of(*folder()).digest == clean


def test_spellings_of_a_class_are_one_class(tree):
    for domain, name in zip("abc", ("Hot_Dog", "hot dog", "Hot_Dog"), strict=True):
        (tree / domain / "dog").rename(tree / domain / name)
    catalog = catalog_of(*folder())
    assert catalog.classes == ["Hot_Dog", "cat"] and np.bincount(catalog.labels).tolist() == [18, 18]


def test_files_are_in_torchvisions_order(tree):
    from torchvision.datasets import ImageFolder

    for number, name in enumerate(
        ("TV/b.png", "TV/B.png", "Table/10.png", "Table/9.png", "Table/0/z.png", "Table/0-1/a.png")
    ):
        (tree / "a" / name).parent.mkdir(exist_ok=True)
        picture(number).save(tree / "a" / name)
    catalog = catalog_of(*folder())
    assert catalog.table.path[catalog.rows["a"]].tolist() == [
        path for path, _ in ImageFolder(tree.absolute() / "a").samples
    ]


def test_a_missing_class_shifts_no_label(tree, cli):
    shutil.rmtree(tree / "b/cat")
    assert "b has no images of cat" in cli(*folder(), "target=a").err
    catalog = catalog_of(*folder())
    assert set(catalog.labels[catalog.rows["b"]]) == {1}
    assert "b has no images of cat" in cli("report").out


def test_domains_without_a_shared_class_are_refused_until_mapped(tree, clean, cli):
    (tree / "b/cat").rename(tree / "b/kitten")
    (tree / "b/dog").rename(tree / "b/puppy")
    assert "b (kitten, puppy)" in cli(*folder(), fails=True).err
    assert catalog_of(*folder(), "dataset.rename={kitten:cat,Puppy:dog}").digest == clean


def test_all_kinds_of_file_are_read(tree):
    for number, name in enumerate(("x.JPG", "x.jpeg", "x.webp", "x.bmp", "x.tif", "deep/er/x.png")):
        (tree / "a/cat" / name).parent.mkdir(parents=True, exist_ok=True)
        picture(number).save(tree / "a/cat" / name)
    picture(7).save(tree / "a/cat/png.jpg", "PNG")
    picture(8).save("outside.png")
    (tree / "a/cat/link.png").symlink_to(Path("outside.png").absolute())
    (tree / "d").symlink_to(make_tree("more", domains="abcd").absolute() / "d")
    assert [len(rows) for rows in catalog_of(*folder()).rows.values()] == [20, 12, 12, 12]


def test_dassls_layouts_give_the_same_images(tree, clean):
    for domain in "abc":
        for name in ("cat", "dog"):
            for number in range(6):
                place = Path("dassl", domain, "val" if number % 3 == 0 else "train", name)
                place.mkdir(parents=True, exist_ok=True)
                shutil.copy(tree / domain / name / f"{number:03}.png", place)
        shutil.copytree(tree / domain, f"vlcs/{domain}/full")
        shutil.copytree(f"dassl/{domain}/val", f"vlcs/{domain}/crossval")
    assert catalog_of(*folder("dassl")).digest == catalog_of(*folder("vlcs")).digest == clean
    assert dgbench.run_study(*folder("dassl"), "split=official", "target=a")[0].sizes == [4, 4, 10, 2]


def turned():
    image = Image.new("RGB", (2, 1), "red")
    image.putpixel((1, 0), (0, 0, 255))
    image.getexif()[0x0112] = 6  # to be shown a quarter turn clockwise
    return image


@pytest.mark.parametrize(
    ("image", "suffix", "options", "expected"),
    [
        (Image.new("L", (1, 1), 77), "png", {}, [[[77, 77, 77]]]),
        (Image.new("1", (1, 1), 1), "png", {}, [[[255, 255, 255]]]),
        (Image.new("RGB", (1, 1), "red").convert("P"), "png", {}, [[[255, 0, 0]]]),
        (Image.new("P", (1, 1), 0), "png", {"transparency": 0}, [[[255, 255, 255]]]),
        (Image.new("CMYK", (1, 1), (255, 0, 0, 0)), "tif", {}, [[[0, 255, 255]]]),
        (Image.new("RGBA", (1, 1), (0, 0, 255, 51)), "png", {}, [[[204, 204, 255]]]),
        (Image.new("LA", (1, 1), (0, 0)), "png", {}, [[[255, 255, 255]]]),
        (Image.new("I;16", (1, 1), 257 * 100), "png", {}, [[[100, 100, 100]]]),
        (Image.new("F", (1, 1), 0.2), "tif", {}, [[[51, 51, 51]]]),
        (turned(), "png", {"exif": turned().getexif()}, [[[255, 0, 0]], [[0, 0, 255]]]),
    ],
)
def test_an_image_is_read_as_a_viewer_shows_it(image, suffix, options, expected):
    image.save(f"x.{suffix}", **options)
    assert np.asarray(decode(Path(f"x.{suffix}").read_bytes())).tolist() == expected


def test_a_truncated_jpeg_is_read_and_named(tree, cli):
    path = tree / "a/cat/cut.jpg"
    Image.merge("RGB", [picture(0, size=(200, 200)).getchannel(0), *[Image.new("L", (200, 200))] * 2]).save(path)
    path.write_bytes(path.read_bytes()[:-3000])
    assert "cut.jpg" in cli(*folder(), "target=b").err
    top = open_images(catalog_of(*folder()), 16, None).read("plain", np.array([6]))[0, 0]
    assert top[:, 0].min() > 130 > 40 > top[:, 1].max()


def huge_png(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)) + chunk(b"IDAT", b"")
    )


def test_bad_files_are_all_listed_and_skipped_only_on_request(tree, clean, cli):
    bad = {
        "a/cat/empty.png": b"",
        "b/dog/text.jpg": b"<html>",
        "c/cat/big.png": huge_png(10_000),
        "c/cat/vast.png": huge_png(30_000),
    }
    for name, content in bad.items():
        (tree / name).write_bytes(content)
    (tree / "a/dog/dangling.png").symlink_to("nowhere")
    message = cli(*folder(), fails=True).err
    assert all(name in message for name in [*bad, "dangling.png"]) and message.count("limit of 80 megapixels") == 2
    assert not Path("results").exists()
    assert catalog_of(*folder(), "dataset.skip_damaged=true").digest == clean


@pytest.mark.slow
def test_awkward_domain_names(cli):
    names = ["Real_World", unicodedata.normalize("NFD", "café"), "Leeds, UK", "site [2] (new)", "007", "it's"]
    make_tree("my data, (é)", domains=names)
    for typed in ("real world", "café", "Leeds, UK", "site [2] (new)", "007", "it's"):
        cli(*folder("my data, (é)"), f"target={typed}")
    cli(*folder("my data, (é)"), 'target=["Leeds, UK",007]', "results_dir=both")
    table = dgbench.table()
    assert set(table.target) == {"café", *names[2:], "Real_World", "average"} and set(table.dataset) == {"my data, (é)"}
    assert dgbench.table("both").target.tolist() == ["007", "Leeds, UK", "average"]


def test_a_name_in_another_encoding_is_named(tree, cli):
    picture(0).save(os.fsdecode(b"own/a/cat/caf\xe9.png"))
    assert "not valid UTF-8" in cli(*folder(), fails=True).err


def test_audit_shows_counts_and_fails_where_training_would(tree, cli):
    picture(0).convert("L").save(tree / "a/cat/gray.png")
    output = cli("audit", *folder()).out
    assert "gray.png (mode L)" in output and "(total)  13  12  12" in output
    assert len(list(Path("results/audit/own").glob("*.png"))) == 3
    (tree / "b/cat/broken.png").write_bytes(b"x")
    assert "broken.png" in cli("audit", *folder(), fails=True).err


def test_a_tiny_source_trains_but_a_run_with_no_validation_at_all_is_refused(tree, cli):
    for number in range(4):
        save(noise(np.random.default_rng(number)), tree / f"tiny/{('cat', 'dog')[number % 2]}/{number}.png")
    fold = fold_of(one_run(*folder(), "target=a"))
    assert len(fold.training["tiny"]) == 4 and list(fold.validation) == ["b", "c"]
    assert "(tiny) leaves an empty validation part" in cli(*folder(), "sources=tiny", fails=True).err


def test_cache_and_identity_follow_the_files(tree):
    def state():
        catalog = catalog_of(*folder())
        return catalog.digest, open_images(catalog, 16, Path("cache")).read("plain", np.array([0])).tobytes()

    path = tree / "a/cat/0.bmp"
    before = state()
    picture(100).save(path)
    added, stamp = state(), path.stat()
    picture(101).save(path)
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))  # same size, same time
    changed = state()
    path.unlink()
    assert state() == before and len({*before, *added, *changed}) == 6


BUILD = """
import os, sys, time
from pathlib import Path
from dgbench.shelf import Shelf, User

def write(file, rows):
    print("building", flush=True)
    file.write(b"first half, ")
    file.flush()
    time.sleep(0.5)
    if sys.argv[1] == "die":
        os.kill(os.getpid(), 9)
    file.write(b"second half")

Shelf(Path("cache"), ".bin", "").filled(["one"], User("", None), 10, write)
"""


def test_killed_and_rival_builds_leave_one_good_cache():
    assert subprocess.run([sys.executable, "-c", BUILD, "die"]).returncode == -9
    assert not list(Path("cache").glob("*.bin"))
    rivals = [subprocess.Popen([sys.executable, "-c", BUILD, "live"], stdout=subprocess.PIPE) for _ in range(3)]
    assert b"".join(rival.communicate()[0] for rival in rivals) == b"building\n"
    assert [path.read_bytes() for path in Path("cache").glob("*.bin")] == [b"first half, second half"]
    assert not list(Path("cache").glob(".*partial"))


def test_the_data_folder_is_never_written_and_the_disk_is_checked(tree, cli, monkeypatch):
    before = sorted(tree.rglob("*"))
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: type("Usage", (), {"free": 100}))
        assert "the cache needs" in cli(*folder(), "target=a", fails=True).err
    assert "Caching 36 images" in cli(*folder(), "target=a").err
    assert sorted(tree.rglob("*")) == before


def manifest_lines(tree):
    return ["path,domain,label", *(f"{path},{path.parts[1]},{path.parts[2]}" for path in sorted(tree.rglob("*.png")))]


SAVED = {
    "plain": lambda lines: "\n".join(lines).encode(),
    "semicolons and a mark": lambda lines: "\r\n".join(lines).replace(",", ";").encode("utf-8-sig"),
    "tabs in UTF-16": lambda lines: "\r\n".join(lines).replace(",", "\t").encode("utf-16"),
    "header case and order": lambda lines: "\n".join(
        ",".join(line.split(",")[::-1]) for line in ["Path,DOMAIN,Label", *lines[1:]]
    ).encode(),
    "blank rows and a title": lambda lines: "\n".join(
        ["My images,,", "", *lines[:5], ",,", "", *lines[5:], ""]
    ).encode(),
    "spaces and quotes": lambda lines: "\n".join(' "' + line.replace(",", ' ", "') + '"' for line in lines).encode(),
    "backslashes": lambda lines: "\n".join(lines).replace("/", "\\").encode(),
    "shuffled, with notes": lambda lines: "\n".join(f"{line},é" for line in [lines[0], *lines[:0:-1]]).encode("cp1252"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_manifest_as_saved_equals_the_folder(form, tree, clean):
    Path("sites.csv").write_bytes(SAVED[form](manifest_lines(tree)))
    catalog = catalog_of("dataset=csv", "dataset.path=sites.csv")
    assert (catalog.name, catalog.digest) == ("sites", clean)


def test_labels_stay_text_and_groups_stay_whole(tree):
    paths = sorted(tree.rglob("*.png"))
    rows = [
        f"{path},{path.parts[1]},{['007', 'NA', '7'][number % 3]},p{number // 3}" for number, path in enumerate(paths)
    ]
    Path("sites.csv").write_text("\n".join(["path,domain,label,group", *rows]))
    (record,) = dgbench.run_study("dataset=csv", "dataset.path=sites.csv", *TINY, "target=a")
    assert record.run.classes == ["007", "7", "NA"] and record.sizes == [3, 3, 9, 3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: ["file,site,class", *lines[1:]], "needs a header"),
        (lambda lines: [*lines, "own/x.png,a,"], "line 38: no label"),
        (lambda lines: [*lines, "own/x.png,a,cat,extra"], "line 38: more cells"),
        (lambda lines: [*lines, lines[1]], "more than once"),
        (lambda lines: [*lines, "own/gone.png,a,cat"], "gone.png: No such file"),
        (lambda lines: lines[:1], "lists no images"),
    ],
)
def test_a_wrong_manifest_names_the_cause(change, message, tree, cli):
    Path("sites.csv").write_text("\n".join(change(manifest_lines(tree))))
    assert message in cli("dataset=csv", "dataset.path=sites.csv", fails=True).err


@needs_shared
def test_real_files_load_as_pillow_shows_them():
    Path("own").mkdir()
    for place in (*(SHARED / "pacs_sample").iterdir(), SHARED / "vlcs_caltech_sample"):
        Path("own", place.name).symlink_to(place)
    catalog = catalog_of("dataset=folder", "dataset.path=own")
    pixels = open_images(catalog, 224, Path("cache")).read("plain", np.arange(330))
    for path, cached in zip(catalog.table.path, pixels, strict=True):
        expected = Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR)
        assert np.array_equal(cached, expected), path
