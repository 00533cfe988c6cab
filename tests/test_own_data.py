"""Users' data that is unlike a benchmark's: its frames, depths, classes, given splits and formats."""

import io
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import (
    SMALL,
    average,
    catalog_of,
    fold_of,
    folder,
    made_up,
    make_tree,
    noise,
    one_line,
    one_run,
    save,
    write_manifest,
)

import dgbench
from dgbench.datasets.dataset import dataset_of
from dgbench.datasets.images import decode
from dgbench.keys import DatasetConfig, Request
from dgbench.pipeline.cache import open_images
from dgbench.study.expand import expand


def own(path="own"):
    return "dataset=folder", f"dataset.path={path}", *SMALL


@pytest.mark.slow
@pytest.mark.parametrize("tall", [False, True])
def test_training_sees_the_ends_of_a_long_frame(tall):
    random = np.random.default_rng(0)
    for site in "AB":
        for number in range(80):
            pixels = noise(random, 32, 128, 10)
            pixels[:, 2:20] += 120 * (number % 2)
            save(pixels.swapaxes(0, 1) if tall else pixels, f"own/{site}/{'xy'[number % 2]}/{number}.png")
    words = (*own(), "augment=domainbed", "target=A")
    assert average(dgbench.run_study(*words)) > 95
    assert average(dgbench.run_study(*words, "+augment.ordinary.whole_frame=false")) < 70


def test_only_long_frames_that_are_cropped_change_an_id():
    make_tree("own")
    assert not [key for key in one_run(*folder(), "target=a", "algorithm=ocr").values if "whole_frame" in key]
    save(noise(np.random.default_rng(0), 10, 40), "own/b/cat/long.png")
    erm, ocr = expand([*own(), "target=a", "algorithm=erm,ocr"]).runs
    assert not [key for key in erm.values if "whole_frame" in key] and ocr.resolved["augment.strong.whole_frame"]


def gray_tree(root, convert, suffix="png", **options):
    random = np.random.default_rng(0)
    for site in "AB":
        for number in range(20):
            gray = (noise(random, spread=20)[..., 0] + 40 * (number % 2)).clip(0, 255).astype(np.uint16)
            save(convert(gray, site), f"{root}/{site}/{'xy'[number % 2]}/{number}.{suffix}", **options)
    return own(root)


def pixels_of(*words):
    catalog = catalog_of(*words)
    return open_images(catalog, 16, Path("cache")).read("plain", np.arange(len(catalog.table)))


def eight_bits():
    return gray_tree("eight", lambda gray, _: gray.astype(np.uint8))


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1, 4, 16, 64, 257])
def test_any_depth_in_a_16_bit_file_gives_the_8_bit_picture(factor):
    assert np.array_equal(pixels_of(*gray_tree("deep", lambda gray, _: gray * factor)), pixels_of(*eight_bits()))


@pytest.mark.parametrize(("white", "factor"), [(65535, 257), (4095, 16)])
def test_a_tiff_where_zero_is_white(white, factor):
    words = gray_tree("deep", lambda gray, _: white - gray * factor, "tif", tiffinfo={262: 0})
    assert np.array_equal(pixels_of(*words), pixels_of(*eight_bits()))


def test_twelve_bits_of_colour():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    pixels = np.random.default_rng(0).integers(256, size=(5, 7, 3))
    lines = b"".join(b"\0" + (16 * line).astype(">u2").tobytes() for line in pixels)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 7, 5, 16, 2, 0, 0, 0))
    data = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")
    assert np.array_equal(decode(data, 12), pixels) and np.array_equal(decode(data), pixels >> 4)


def with_hot_pixel(gray, site):
    values = gray * 16
    values[0, 0] = 65535
    return values


@pytest.mark.slow
@pytest.mark.parametrize(
    ("convert", "remedy"),
    [
        (lambda gray, _: gray * 8, "dataset.bits=11"),
        (lambda gray, site: gray * (16 if site == "A" else 4), "dataset.bits={A:12,b:10}"),
        (with_hot_pixel, "dataset.bits=12"),
    ],
)
def test_an_unclear_depth_is_refused_until_it_is_given(convert, remedy, cli):
    words = gray_tree("deep", convert)
    assert "dataset.bits=N" in cli(*words, fails=True).err
    assert np.array_equal(pixels_of(*words, remedy)[:, 1:], pixels_of(*eight_bits())[:, 1:])
    assert "values beyond 9 bits" in cli(*words, "dataset.bits=9", fails=True).err


def test_predict_reads_the_depth_that_training_did(cli):
    (shallow,), (deep,) = (
        dgbench.run_study(*words, "target=A") for words in (eight_bits(), gray_tree("deep", lambda gray, _: gray * 16))
    )
    assert deep.accuracy == shallow.accuracy and average([deep]) > 95
    cli("export", "dataset=deep")
    model = dgbench.load_model("model.safetensors")
    expected = model.predict(["eight/A"]).confidence.tolist()
    assert model.predict(["deep/A"]).confidence.tolist() == expected
    assert model.predict(["deep/A/x/0.png"]).confidence.tolist() == expected[:1]
    gray_tree("full", lambda gray, _: gray * 257)
    assert "--bits" in cli("predict", "model.safetensors", "full/A", fails=True).err
    assert model.predict(["full/A"], bits=16).confidence.tolist() == expected


def test_a_deep_copy_of_a_picture_is_a_copy():
    gray_tree("own", lambda gray, _: gray * 16)
    Image.fromarray((np.asarray(Image.open("own/A/x/0.png")) // 16).astype(np.uint8)).save("own/B/x/copy.bmp")
    assert fold_of(one_run(*own(), "target=A", "whole_target=true")).set_aside == 1


@pytest.mark.parametrize("rare", [["positive"], ["first", "second"]])
def test_the_largest_class_is_chance_and_balanced_accuracy_is_printed(rare, cli):
    random = np.random.default_rng(0)
    for site in "AB":
        for number in range(200):
            save(noise(random), f"own/{site}/{rare[number % len(rare)] if number < 12 else 'usual'}/{number}.png")
    output = cli(*own(), "target=A").out
    row = dgbench.table().iloc[0]
    assert row["mean"] > 85 and row.near_chance and "‡" in output and "Balanced accuracy" in output
    assert row.balanced_accuracy == pytest.approx(100 / (1 + len(rare)), abs=8)


def test_a_class_of_one_image_trains_and_one_that_no_source_has_is_named(cli):
    tree, random = make_tree("own", images=10), np.random.default_rng(0)
    save(noise(random), tree / "b/fox/only.png")
    for run in expand([*folder(), "target=a", "seed=range(25)"]).runs:
        fold = fold_of(run)
        assert (
            "fox" in set(dataset_of(run).catalog.table.label[fold.training["b"]]) and len(fold.scored["b", "out"]) == 4
        )
    for number in range(5):
        save(noise(random), tree / f"a/owl/{number}.png")
    assert "owl for a, whose best possible score is 80.0" in one_line(
        cli(*folder(), "target=a", "whole_target=true").out
    )


def tied(own_data, draw=0, losses=(0.7, 0.2, 0.4)):
    record = made_up(np.full((3, 3, 2), 1.0), draw=draw)
    record.loss = [[loss] * 6 for loss in losses]
    if own_data:
        record.run = record.run.requested(Request(dataset=DatasetConfig(target="mine.images")))
    return record


def test_ties_on_own_data_go_to_the_lower_loss_and_step_0_is_marked():
    assert dgbench.select([tied(True)]).step.item() == 10 and "§" not in dgbench.report([tied(True)])
    assert dgbench.select([tied(True), tied(True, 1, (0.7, 0.3, 0.4))]).draw.item() == 0
    assert dgbench.select([tied(False)]).step.item() == 0  # as DomainBed has it
    assert (
        "§ Chosen, for some seed, at step 0" in dgbench.report([tied(False)]) and dgbench.table([tied(False)]).step_0[0]
    )


def given_splits(layout, names=("train", "train", "val", "test", "test")):
    random = np.random.default_rng(0)
    places = [(site, names[number % 5], "xy"[number % 2], number) for site in "AB" for number in range(50)]
    rows = [
        (save(noise(random), f"own/{layout.format(site=site, split=split)}/{label}/{number}.png"), site, label, split)
        for site, split, label, number in places
    ]
    return rows, {str(Path(row[0]).absolute()): row[3] for row in rows}


def splits_used(words, truth):
    run = one_run(*words, "target=A")
    fold, paths = fold_of(run), dataset_of(run).catalog.table.path
    return [{truth[path] for path in paths[rows]} for rows in (fold.training["B"], *fold.scored.values())]


@pytest.mark.parametrize("split", ["random", "official"])
@pytest.mark.parametrize(
    "layout", ["{site}/{split}", "{split}/{site}", "{site}/images/{split}", "{site}/{split}/images"]
)
def test_train_val_and_test_folders_are_honoured(layout, split):
    _, truth = given_splits(layout)
    assert splits_used((*own(), f"split={split}"), truth) == [{"train"}, {"val"}, {"test"}, {"val"}]


def test_a_stray_folder_beside_the_splits_is_named(cli):
    given_splits("{site}/{split}")
    for site in "AB":
        save(noise(np.random.default_rng(0)), f"own/{site}/masks/0.png")
    assert "in no <split>/<class>: A/masks/0.png" in cli(*own(), fails=True).err


def test_a_class_may_be_named_like_clutter_or_a_split():
    make_tree("own", classes=("license", "train", "test"))
    assert catalog_of(*folder()).classes == ["license", "test", "train"]


def test_a_split_column_is_honoured_too():
    rows, truth = given_splits("{site}/{split}")
    words = (*write_manifest(rows, "path,domain,label,Split"), *SMALL)
    assert splits_used(words, truth) == [{"train"}, {"val"}, {"test"}, {"val"}]


def test_a_missing_folder_is_made_up_from_the_others():
    _, truth = given_splits("{site}/{split}", ("Training", "Training", "Training", "Testing", "Testing"))
    assert splits_used(own(), truth) == [{"Training"}, {"Training"}, {"Testing"}]
    shutil.rmtree("own")
    _, truth = given_splits("{site}/{split}", ("train", "train", "train", "valid", "valid"))
    assert splits_used((*own(), "split=official"), truth)[:3] == [{"train"}, {"valid"}, {"train", "valid"}]


def test_whatever_pillow_reads_is_read_and_the_rest_is_named(cli):
    tree, random = make_tree("own"), np.random.default_rng(0)
    for name in ("a.jp2", "b.tga", "c.pcx"):
        save(noise(random), tree / "a/cat" / name)
    save(noise(random), tree / "a/cat/IMG0001", format="PNG")
    for name in ("scan.dcm", "notes.txt", "Thumbs.db", "README.md"):
        (tree / "b/dog" / name).write_bytes(b"not a picture")
    output = cli(*folder(), "target=a")
    named = "left out 2 files that Pillow does not read: b/dog/notes.txt, b/dog/scan.dcm"
    assert len(catalog_of(*folder()).table) == 40 and named in output.err and named in one_line(output.out)
    assert "scan.dcm (not an image" in cli("audit", *folder()).out
    cli("export")
    output = cli("predict", "model.safetensors", "own")
    assert len(output.out.splitlines()) == 41 and "scan.dcm" in output.err


def test_other_columns_are_mapped_and_unused_ones_named(cli):
    paths = sorted(make_tree("own").rglob("*.png"))
    rows = [(path, *path.parts[1:3], f"p{number // 2}") for number, path in enumerate(paths)]
    expected = catalog_of(*write_manifest(rows)).digest
    words = write_manifest(rows, "File,Site,Class,Patient")
    assert "it has File, Site, Class, Patient. Name yours with 'dataset.columns=" in cli(*words, fails=True).err
    assert catalog_of(*words, "dataset.columns={path:File,domain:Site,label:Class,group:Patient}").digest == expected
    words = write_manifest(rows, "path,domain,label,patient_id")
    (warning,) = catalog_of(*words).warnings
    assert "unused columns: patient_id" in warning and "dataset.columns={group:" in warning
    assert catalog_of(*words, "dataset.columns.group=patient_id").digest == expected
    assert "patient" in cli(*words, "dataset.columns={group:patient}", fails=True).err
    assert "unknown role" in cli(*words, "dataset.columns={site:domain}", fails=True).err


def test_a_workbook_equals_its_csv():
    paths = sorted(make_tree("own").rglob("*.png"))
    rows = [
        (str(path), path.parts[1], 7 if "cat" in path.parts else "007", number // 2)
        for number, path in enumerate(paths)
    ]
    with pd.ExcelWriter("sites.xlsx") as book:
        pd.DataFrame([["About this file"]]).to_excel(book, sheet_name="cover")
        pd.DataFrame(rows, columns=["Path", "Domain", "Label", "Group"]).to_excel(book, index=False, startrow=2)
    catalog = catalog_of("dataset=csv", "dataset.path=sites.xlsx")
    assert catalog.classes == ["007", "7"] and catalog.digest == catalog_of(*write_manifest(rows)).digest


def test_numbered_domains_and_signed_classes_keep_their_names(cli):
    make_tree("own", domains=("cam_1_11", "cam_11_1"), classes=("-1", "+1"))
    cli(*own(), "target=cam_11_1")
    assert dgbench.table().target[0] == "cam_11_1"
    cli("export")
    table = pd.read_csv(io.StringIO(cli("predict", "model.safetensors", "own/cam_11_1").out), dtype=str)
    assert table.label.tolist() == ["+1"] * 6 + ["-1"] * 6
