"""What a model learns from, is selected on and is tested on share no group and no picture."""

import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import SMALL, average, fold_of, folder, make_tree, noise, one_line, one_run, opt_in, save, write_manifest

import dgbench
from dgbench.datasets.dataset import dataset_of
from dgbench.datasets.splits import nearest_groups
from dgbench.study.expand import expand


def random_manifest(seed):
    """Uneven sites, with groups and copies within and across them, and a class of one image."""
    random = np.random.default_rng(seed)
    shared, copied, grouped = random.choice([0, 0.2, 1]), random.choice([0, 0.1, 0.3]), random.choice([0, 0.7, 1])
    rows, truth = [], {}
    for site, size in zip("abcd", random.integers(40, 130, random.integers(3, 5)), strict=False):
        for number in range(size):
            picture = random.integers(len(rows)) if rows and random.random() < copied else len(rows)
            group = f"p{random.integers(30)}" + ("" if random.random() < shared else site)
            group = group if random.random() < grouped else ""
            label = "rare" if (site, number) == ("b", 0) else "xyz"[random.integers(3)]
            path = save(noise(np.random.default_rng(picture), 4, 4), f"{site}/{number}.{random.choice(['png', 'bmp'])}")
            rows.append((path, site, label, group.upper() if random.random() < 0.5 else group))
            truth[str(Path(path).absolute())] = {f"picture {picture}", group} - {""}
    return write_manifest(rows), truth


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.slow
def test_the_rule_holds_for_every_target_and_seed(seed):
    words, truth = random_manifest(seed)
    for run in expand([*words, *SMALL, "seed=range(4)", f"whole_target={seed % 4 == 0}"]).runs:
        fold, table, (target,) = fold_of(run), dataset_of(run).catalog.table, run.targets
        training = np.concatenate(list(fold.training.values()))
        validation = np.concatenate([fold.scored[name, "out"] for name in run.sources])
        parts = [training, validation, fold.scored[target, "in"], fold.scored.get((target, "out"), [])]
        marks = [set().union(*(truth[path] for path in table.path.iloc[rows])) for rows in parts]
        assert not any(first & second for first, second in itertools.combinations(marks, 2))
        assert all(map(len, parts[:3])) and len(set(np.concatenate(parts))) == len(table) - fold.set_aside
        assert set(table.domain.iloc[training]) == set(run.sources)
        assert set(table.label.iloc[training]) == set(table.label[table.domain != target])


@pytest.mark.parametrize("seed", range(40))
def test_the_validation_share_is_the_nearest_that_whole_groups_allow(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, random.choice([4, 40, 400]), 9)
    wanted = sizes.sum() // 5
    totals = {sum(chosen) for count in range(10) for chosen in itertools.combinations(sizes, count)}
    chosen = nearest_groups(sizes, wanted)
    assert len(set(chosen)) == len(chosen) and abs(sizes[chosen].sum() - wanted) == min(abs(t - wanted) for t in totals)


def test_a_large_site_of_groups_gets_its_fifth():
    sizes = np.random.default_rng(0).integers(2, 9, 20_000)
    assert sizes[nearest_groups(sizes, sizes.sum() // 5)].sum() == sizes.sum() // 5


def patients(classes="xy"):
    """The same 60 patients at every site. Their labels say nothing about their pixels."""
    random = np.random.default_rng(0)
    faces = [noise(random) for _ in range(60)]
    return [
        (
            save(face + random.normal(0, 8, face.shape), f"{site}/{p}_{i}.png"),
            site,
            classes[p % len(classes)],
            f"{name}{p}",
        )
        for site, name in zip("ABC", "pPp", strict=True)
        for p, face in enumerate(faces)
        for i in range(2)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("classes", ["xy", "xyz"])
def test_patients_at_every_site_give_chance_and_every_format_says_what_was_set_aside(classes):
    rows = patients(classes)
    records = dgbench.run_study(*write_manifest(rows), *SMALL, "seed=0,1")
    assert average(records) == pytest.approx(100 / len(classes), abs=12)
    ungrouped = write_manifest([row[:3] for row in rows], "path,domain,label", "blind.csv")
    assert average(dgbench.run_study(*ungrouped, *SMALL, "target=A")) > 95  # what the rule prevents
    assert {(record.set_aside, record.sizes[2]) for record in records} == {(168, 48)}
    assert dgbench.table(records)[["set_aside", "test_images"]].values.tolist()[0] == [168, 48]
    for form in ("text", "markdown", "latex", "csv", *["html"] * (classes == "xy")):
        text = one_line(dgbench.report(records, format=form, tables=["generalization" if form != "csv" else "time"]))
        assert "no picture: 168 for A" in text and "Test images: 48 for A" in text and "60 groups in more" in text


def test_a_few_shared_patients_leave_training_alone():
    rows = [(*row[:3], row[3] + row[1] * (int(row[3][1:]) >= 5)) for row in patients()]
    fold = fold_of(one_run(*write_manifest(rows), *SMALL, "target=A"))
    assert fold.set_aside == 10 and [len(part) for part in fold.training.values()] == [96, 96]


def test_the_pairs_of_leave_one_out_share_nothing_either(cli):
    rows = patients()
    assert "other held-out domain" in cli(*write_manifest(rows), *SMALL, "selection=leave-one-out", fails=True).err
    some = [(*row[:3], row[3] + row[1] * (int(row[3][1:]) >= 5 or row[1] == "C")) for row in rows]
    pair = next(run for run in expand([*write_manifest(some), *SMALL, "selection=leave-one-out"]).runs if run.is_pair)
    groups = [set(dataset_of(pair).catalog.groups[fold_of(pair).scored[name, "in"]]) for name in "AB"]
    assert pair.targets == ["A", "B"] and all(groups) and not groups[0] & groups[1]


@pytest.mark.parametrize("seed", range(3))
def test_one_large_group_stays_in_training_and_test(seed):
    rows = [(*row[:3], row[1] + ("big" if number % 120 < 100 else row[3])) for number, row in enumerate(patients())]
    fold = fold_of(one_run(*write_manifest(rows), *SMALL, "target=A", f"seed={seed}"))
    assert [len(part) for part in fold.scored.values()] == [20, 20, 100, 20]


def copies_across(copied):
    random = np.random.default_rng(0)
    for number in range(100):
        pixels = noise(random)
        for site, suffix in zip("ABC", ("png", "bmp", "tif"), strict=True):
            save(pixels if number < copied else noise(random), f"own/{site}/{'xy'[number % 2]}/{number}.{suffix}")
    return "dataset=folder", "dataset.path=own", *SMALL


def test_copies_in_other_formats_are_not_tested_on():
    records = dgbench.run_study(*copies_across(50), "whole_target=true")
    assert average(records) == pytest.approx(50, abs=12)
    assert {(record.set_aside, record.sizes[-1]) for record in records} == {(50, 50)}


def test_a_target_of_nothing_but_copies_is_refused(cli):
    words = copies_across(100)
    assert "nothing of A is left to test on" in cli(*words, fails=True).err and not Path("results").exists()
    assert "nothing of A is left" in cli("audit", *words, fails=True).err


def test_copies_stay_on_one_side_and_audit_lists_all_for_any_seed(cli):
    tree = make_tree("own", images=20)
    for path in list(tree.glob("b/*/00[0-3].png")):
        shutil.copy(path, path.with_stem(f"{path.stem} again"))
    for seed in range(3):
        assert fold_of(one_run(*folder(), "target=a", f"seed={seed}")).set_aside == 0
        cli("audit", *folder(), f"seed={seed}")
        assert pd.read_csv("results/audit/own/findings.csv").finding.value_counts().to_dict() == {
            "copies of one picture": 16
        }


def test_audits_warning_and_its_listing_count_the_same_copies(cli):
    tree = make_tree("own", images=20)
    for name in ("000", "001"):
        shutil.copy(tree / f"b/cat/{name}.png", tree / f"b/cat/{name} again.png")
    files = sorted(tree.glob("*/*/*.png"))
    groups = ["twice" if path.match("b/cat/000*") else str(path) for path in files]
    columns = {"path": files, "domain": [p.parts[-3] for p in files], "label": [p.parts[-2] for p in files]}
    pd.DataFrame(columns | {"group": groups}).to_csv("own.csv", index=False)
    said = cli("audit", "dataset=csv", "dataset.path=own.csv").out
    assert all(part in said for part in ("in 2 files", "copies of one picture: 2", "copies within one group: 2"))


def test_a_benchmark_keeps_its_split_and_reports_its_leaks():
    tree = make_tree("data/TOY", images=10)
    for path in tree.glob("a/cat/*.png"):
        shutil.copy(path, tree / "b/cat" / path.name)
    Path("conf/dataset").mkdir(parents=True)
    benchmark = "{folders: [TOY], domains: {a: 20, b: 20, c: 20}, classes: 2}"
    Path("conf/dataset/toy.yaml").write_text(f"_target_: dgbench.data.folder.list_folder\nbenchmark: {benchmark}")
    records = dgbench.run_study("dataset=toy", *SMALL, "steps=2", "target=a", "whole_target=true")
    assert (records[0].sizes, records[0].set_aside, records[0].leaked) == ([4, 4, 20], 0, 10)
    for form in ("text", "csv"):
        assert "has the same picture: 10 for a" in one_line(dgbench.report(records, format=form))


@opt_in("DGBENCH_TEST_OFFICE_CALTECH", "the folder of the real Office-Caltech-10")
def test_the_copies_in_office_caltech(cli):
    cli("audit", "dataset=folder", f"dataset.path={os.environ['DGBENCH_TEST_OFFICE_CALTECH']}", "dataset.name=real")
    copies = pd.read_csv("results/audit/real/findings.csv").query("finding == 'copies of one picture'")
    assert copies.detail.nunique() == 18
