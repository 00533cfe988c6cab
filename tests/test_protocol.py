"""Splits, draws, batches, and which value wins."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import SHARED, TINY, catalog_of, folder, make_tree, needs_shared, one_run, picture

import dgbench
from dgbench.config.compose import Composer
from dgbench.datasets.catalog import Catalog
from dgbench.datasets.folds import Cast, published_fold
from dgbench.datasets.splits import listed_splits, shuffled
from dgbench.hashing import seed_hash
from dgbench.pipeline.sampler import Sampler
from dgbench.study.expand import expand
from dgbench.training.setup import Setup


def outline(*overrides, study=None):
    return expand(overrides, study, outline=True).runs


def catalog_with(groups):
    table = pd.DataFrame(
        [(name, group) for name, values in groups.items() for group in values], columns=["domain", "group"]
    )
    return Catalog("toy", list(groups), [], table.assign(picture=table.index), table[:0])


def random_split(catalog, seed):
    fold = published_fold(catalog, None, Cast(sources=tuple(catalog.domains), targets=(), seed=seed))
    return fold.scored | {(name, "in"): rows for name, rows in fold.training.items()}


def test_check_values():
    assert [seed_hash(0, domain) for domain in range(4)] == [894182419, 1514274641, 1325548499, 1796103049]
    assert shuffled(10, 0, 0).tolist() == [2, 3, 8, 1, 4, 5, 0, 9, 6, 7]
    split = random_split(catalog_with({"a": [""] * 2048, "b": [""] * 14}), seed=0)
    assert split["a", "out"][:5].tolist() == [548, 677, 1997, 977, 1553]
    assert [len(split[key]) for key in (("a", "out"), ("a", "in"), ("b", "out"))] == [409, 1639, 2]
    assert [*split["b", "out"], *split["b", "in"]] == (2048 + shuffled(14, 0, 1)).tolist()
    run = outline("dataset=pacs", "draw=1")[0]
    drawn = [run.values[key] for key in ("lr", "batch_size", "weight_decay", "dropout")]
    assert drawn == [2.7028930742148706e-05, 39, 4.4832883881609976e-04, 0.5]


def test_a_methods_draws_use_domainbeds_names():
    run = outline("dataset=pacs", "algorithm=irm", "draw=3", "seed=2")[0]

    def uniform(name, low, high):
        return np.random.RandomState(seed_hash(seed_hash(3, 2), name)).uniform(low, high)

    assert run.values["algorithm.penalty_weight"] == 10 ** uniform("irm_lambda", -1, 5)
    assert run.values["algorithm.anneal_steps"] == int(10 ** uniform("irm_penalty_anneal_iters", 0, 4))


def test_no_digit_crosses_a_split_and_the_colour_flips():
    catalog = catalog_of("dataset=colored_digits")
    table, split = catalog.table, random_split(catalog, 0)
    sets = [set(table.group.iloc[rows]) for rows in split.values()]
    assert sum(map(len, sets)) == len(set().union(*sets)) == 1797
    agrees = np.array([image[..., 1].any() for image in table.image]) == (table.label == "high")
    assert agrees.groupby(table.domain, sort=False).mean().tolist() == pytest.approx([0.9, 0.8, 0.1], abs=0.015)


def test_defaults_and_what_beats_them():
    def values(*overrides):
        run = outline("dataset=pacs", "algorithm=irm", *overrides)[0]
        return [run.values[key] for key in ("steps", "eval_every", "algorithm.anneal_steps", "lr", "backbone.model")]

    assert values() == [5001, 300, 500, 5e-5, "resnet50.tv_in1k"]
    assert values("steps=500")[:3] == [500, 30, 50]
    assert values("steps=500", "eval_every=300", "algorithm.anneal_steps=500")[:3] == [500, 300, 500]
    assert values("draw=1", "lr=5e-5")[3] == 5e-5
    assert values("protocol=tllib") == [10000, 500, 500, 5e-4, "resnet50.tv_in1k"]
    assert values("protocol=tllib", "algorithm=erm", "+algorithm.anneal_steps=0")[3] == 1e-3
    assert values("protocol=tllib", "algorithm=erm", "+algorithm.anneal_steps=0", "lr=0.5")[3] == 0.5
    assert values("protocol=domainbed_2024")[4] == "resnet50.ram_in1k"
    assert values("protocol=domainbed_2024", "backbone=resnet18")[4] == "resnet18.tv_in1k"
    tllib = outline("dataset=pacs,vlcs", "protocol=tllib")
    assert {(run.values["dataset"], run.values["freeze_bn"], run.values["dropout"]) for run in tllib} == {
        ("pacs", True, 0.1),
        ("vlcs", False, 0),
    }


def test_a_studys_value_beats_a_draw():
    Path("sweeps").mkdir()
    Path("sweeps/mine.yaml").write_text("defaults: [demo, _self_]\nlr: 0.003\ndraw: 4\n")
    runs = outline(study="mine")
    assert {run.values["lr"] for run in runs} == {0.003} and len({run.values["batch_size"] for run in runs}) > 1


@pytest.mark.slow
def test_a_misspelt_key_in_a_study_is_refused():
    Path("sweeps").mkdir()
    Path("sweeps/mine.yaml").write_text("defaults: [demo, _self_]\nhydra: {sweeper: {params: {algorithm.wieght: 1}}}")
    with pytest.raises(dgbench.UserError, match="algorithm.wieght"):
        outline(study="mine")
    assert len(outline("adapt=bn", study="adaptation")) == 12  # it has no adapt.ocr, which the study sweeps


def test_identity_follows_what_decides_the_result():
    make_tree("own")
    make_tree("elsewhere/own")
    base = one_run(*folder(), "target=a", "algorithm=vrex").id
    places = ("dataset.path=elsewhere/own", "device=cuda:3", "results_dir=x", "cache_dir=y", "hydra/launcher=joblib")
    assert (
        one_run(*folder(), "target=A", "algorithm=vrex", "algorithm.penalty_weight=10", "steps=4.0", *places).id == base
    )
    changes = ("seed=1", "draw=1", "lr=1", "algorithm.penalty_weight=3", "precision=fp32", "augment.ordinary.flip=0")
    assert len({base, *(one_run(*folder(), "target=a", "algorithm=vrex", change).id for change in changes)}) == 7


def test_a_batch_depends_on_seed_and_step_alone():
    erm, ocr, other = (Setup(one_run("target=rot0", word)) for word in ("algorithm=erm", "algorithm=ocr", "seed=1"))
    erm.sampler.batch(3)
    batch, with_strong = erm.sampler.batch(7), ocr.sampler.batch(7, strong=True)
    assert torch.equal(batch.x, with_strong.x) and torch.equal(batch.y, with_strong.y)
    assert not torch.equal(batch.x, with_strong.x_strong)
    assert not torch.equal(batch.y, other.sampler.batch(7).y) and not torch.equal(batch.y, erm.sampler.batch(8).y)
    assert torch.equal(erm.algorithm.head.weight, ocr.algorithm.head.weight)


@pytest.mark.parametrize(("balanced", "share"), [(False, 0.01), (True, 0.5)])
def test_sites_of_any_size_fill_their_batches(balanced, share):
    domains = np.split(np.arange(40_045), [5, 45])
    labels = (np.arange(40_045) % 100 == 0).astype(int)
    sampler = Sampler(
        views=None, labels=labels, domains=domains, batch_size=500, seed=0, class_balanced=balanced, device=None
    )
    rows = np.hstack([sampler.rows(step) for step in range(8)])
    assert rows.shape == (3, 4000) and [set(rows[0]), set(rows[1])] == [set(domains[0]), set(domains[1])]
    assert rows[2].min() >= 45 and labels[rows[2]].mean() == pytest.approx(share, abs=0.03)


def test_chosen_sources_and_targets():
    def cast(*overrides):
        return [("+".join(run.sources), "+".join(run.targets)) for run in expand([*folder(), *overrides]).runs]

    make_tree("own")
    assert cast("sources=a") == [("a", "b+c")]
    assert cast("target=[c,b]") == [("a", "b+c")]
    assert cast("sources=each") == [("a", "b+c"), ("b", "a+c"), ("c", "a+b")]
    assert cast("sources=a", "target=c") == [("a", "c")]
    assert cast("target=none") == [("a+b+c", "")]
    assert cast("target=a,c") == [("b+c", "a"), ("a+b", "c")]
    assert cast("target=a", "selection=leave-one-out") == [("b+c", "a"), ("c", "a+b"), ("b", "a+c")]
    assert len(dgbench.table(dgbench.run_study(*folder(), "sources=each"))) == 6 + 1


def test_a_sweep_over_datasets_keeps_the_valid_pairs():
    runs = outline("dataset=pacs,vlcs,officehome", "target=sketch,real_world")
    assert [(run.values["dataset"], *run.targets) for run in runs] == [("pacs", "sketch"), ("officehome", "Real World")]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pacs", "officehome", "vlcs"])
def test_a_benchmark_runs_and_a_wrong_copy_is_refused(name, cli):
    benchmark = Composer([f"dataset={name}"]).configs()[0].config["dataset"]["benchmark"]
    classes = benchmark["classes"] if name != "officehome" else [f"thing_{number}" for number in range(65)]
    root = Path("data", benchmark["folders"][0])
    picture(0, size=(8, 8)).save(buffer := io.BytesIO(), "BMP")
    for d, (domain, images) in enumerate(benchmark["domains"].items()):
        for label in classes:
            (root / domain / label).mkdir(parents=True)
        for number in range(images):
            last = root / domain / classes[number % len(classes)] / f"{number}.jpg"
            last.write_bytes(buffer.getvalue()[:-3] + bytes([d, number // 256, number % 256]))
    words = (f"dataset={name}", "backbone=mlp", "dataset.image_size=8", "steps=1")
    assert domain in cli(*words).out
    table = dgbench.table()
    assert table.target.tolist() == [*benchmark["domains"], "average"] and set(table.dataset) == {name}
    last.unlink()
    assert f"{domain} has {images - 1} images instead of {images}" in cli(*words, fails=True).err


def test_dassl_protocol_uses_the_lists_and_the_last_model(cli):
    make_tree("own", images=20)
    assert "no official split" in cli("dataset=folder", "dataset.path=own", "protocol=dassl", fails=True).err
    Path("splits").mkdir()
    for domain in "abc":
        for part, numbers in (("train", range(3, 20)), ("crossval", range(3))):
            lines = [
                f"{domain}/{name}/{number:03}.png {label}"
                for label, name in ((1, "cat"), (2, "dog"))
                for number in numbers
            ]
            Path(f"splits/{domain}_{part}_kfold.txt").write_text("\r\n".join(lines))
    words = ("dataset=folder", "dataset.path=own", *TINY[:2], "protocol=dassl", "epochs=3", "target=a")
    (record,) = dgbench.run_study(*words)
    assert (record.run.values["steps"], record.run.values["batch_size"], record.sizes) == (3, 32, [6, 6, 40])
    assert dgbench.select().step.tolist() == [2]
    assert "oracle" in cli(*words, "selection=oracle", fails=True).err
    assert "oracle" in cli("report", "--selection", "oracle", fails=True).err


@needs_shared
def test_the_real_pacs_lists():
    lists = SHARED / "pacs_splits"
    paths = [line.split()[0] for file in sorted(lists.glob("*_test_*")) for line in file.read_text().splitlines()]
    table = pd.DataFrame({"path": paths, "domain": [path.split("/")[0] for path in paths]})
    table["split"] = table.path.map(
        listed_splits(Catalog("pacs", list(table.domain.unique()), [], table, table[:0]), lists)
    )
    assert table.groupby(["domain", "split"]).size().tolist() == [1840, 208, 2107, 237, 1499, 171, 3531, 398]
