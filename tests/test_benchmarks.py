"""The further named datasets. The WILDS ones and Office-31 are generated, in their true layouts."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import SHARED, TINY, catalog_of, fold_of, make_tree, needs_shared, one_run, picture

import dgbench
from dgbench.datasets import mnist


def write_idx(folder, counts=(60, 12)):
    Path(folder).mkdir(parents=True)
    for part, count in zip(("train", "t10k"), counts, strict=True):
        pixels = np.zeros((count, 28, 28), np.uint8)
        pixels[:, 13:15, 4:24] = 200  # a level bar
        Path(folder, f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + pixels.tobytes()))
        Path(folder, f"{part}-labels-idx1-ubyte").write_bytes(bytes(8) + bytes(n % 10 for n in range(count)))


def test_digits_are_dealt_once_and_turned(cli):
    write_idx("data/mnist")
    table = mnist.rotated("data/mnist", None, [0, 90])
    assert table.domain.value_counts().tolist() == [36, 36] and (table.image[36] == table.image[0].T).all()
    assert "are damaged, or are not MNIST" in cli("dataset=rotated_mnist", fails=True).err


def test_the_colour_follows_the_noisy_label():
    write_idx("mnist", (6000, 1200))
    table = mnist.colored("mnist", None, {"a": 0.1, "b": 0.9}, 0.25, as_in_irm=False)
    green = np.stack(table.image)[..., 1].any((1, 2))
    assert (green == (table.label == "low")).groupby(table.domain).mean().tolist() == pytest.approx(
        [0.9, 0.1], abs=0.02
    )


@needs_shared
@pytest.mark.slow
def test_the_real_mnist_imports_and_trains(cli):
    cli("download", "colored_mnist", "--from", SHARED / "mnist")
    assert len(catalog_of("dataset=rotated_mnist").table) == 70_000
    fold = fold_of(one_run("dataset=colored_mnist_irm", "target=flipped"))
    assert [len(rows) for rows in (*fold.training.values(), *fold.scored.values())] == [25000, 25000, 5000, 5000, 10000]
    assert "colored_mnist_every100, mnist_cnn" in cli("dataset=colored_mnist", "dataset.every=100", "steps=1").out


def test_office31_has_a_level_of_images_folders(cli):
    for domain in ("amazon", "dslr", "webcam"):
        make_tree(f"data/office31/{domain}", domains=["images"], classes=[f"c{n}" for n in range(31)], images=1)
    assert "amazon has 31 images instead of 2817" in cli("dataset=office31", fails=True).err
    counts = [f"dataset.benchmark.domains.{name}=31" for name in ("amazon", "dslr", "webcam")]
    assert len(catalog_of("dataset=office31", *counts).classes) == 31


def write_images(root, names):
    for number, name in enumerate(names):
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        picture(number).save(Path(root, name))


def test_camelyon17_keeps_the_hospitals_roles_and_splits(cli):
    root, n = "data/camelyon17_v1.0", np.arange(100)
    table = pd.DataFrame(
        {"patient": [f"{k % 5:03}" for k in n], "node": 4, "x_coord": n, "y_coord": 7, "tumor": n // 5 % 2}
    )
    table = table.assign(slide=n % 5, center=n % 5, split=(n >= 90).astype(int))
    stems = [f"patient_{row.patient}_node_4" for row in table.itertuples()]
    write_images(root, [f"patches/{stem}/patch_{stem}_x_{x}_y_7.png" for x, stem in enumerate(stems)])
    table.to_csv(f"{root}/metadata.csv")
    assert "100 images instead of 455954" in cli("dataset=camelyon17", fails=True).err
    (record,) = dgbench.run_study("dataset=camelyon17", "dataset.benchmark.versions.camelyon17=100", *TINY)
    assert {name: len(rows) for name, rows in fold_of(record.run).training.items()} == {
        f"center{k}": 18 for k in (0, 3, 4)
    }
    assert (record.parts, record.sizes) == ([["center1", "out"], ["center2", "in"]], [20, 20])


def test_iwildcam_pools_its_validation_and_test_cameras_under_its_own_metric():
    root, n = "data/iwildcam_v2.0", np.arange(160)
    camera = n % 8
    split = np.select([camera >= 6, camera >= 4, n < 16, n < 32], ["test", "val", "id_val", "id_test"], "train")
    table = pd.DataFrame(
        {"split": split, "location_remapped": camera, "y": n // 8 % 3, "filename": [f"{k}.jpg" for k in n]}
    )
    write_images(f"{root}/train", table.filename)
    table.to_csv(f"{root}/metadata.csv")
    counts = ("dataset.benchmark.versions.iwildcam=160", "dataset.benchmark.classes=3")
    (record,) = dgbench.run_study("dataset=iwildcam", *counts, *TINY[:2], "epochs=1")
    assert list(map(len, fold_of(record.run).training.values())) == [16] * 4 and record.sizes == [40, 40]
    assert (record.run.images_per_step, record.run.training.steps) == (16, 4)
    assert set(dgbench.table().metric) == {"wilds_f1"}
