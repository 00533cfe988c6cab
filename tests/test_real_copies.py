"""Benchmarks, logs and weights as other projects leave them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from support import TINY, catalog_of, fold_of, folder, make_tree, one_run, write_files

import dgbench
from dgbench.backbones.build import image_backbone
from dgbench.config.compose import Composer
from dgbench.config.request import single_request
from dgbench.datasets import catalog, findings
from dgbench.datasets.survey import Facts
from dgbench.study.expand import expand
from dgbench.training.model import CPU, make_backbone


def test_dassls_vlcs_has_every_image_and_its_official_split():
    make_tree("whole", images=10)
    for path in Path("whole").rglob("*.png"):
        _, domain, label, name = path.parts
        split = "train" if name < "005" else "crossval" if name < "007" else "test"
        for place in [split] if split == "test" else [split, "full"]:
            Path("data/TOY", domain, place, label).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, Path("data/TOY", domain, place, label, f"{place}_imgs_{name}"))
    benchmark = "{folders: [TOY], domains: {a: 20, b: 20, c: 20}, classes: 2}"
    write_files({"conf/dataset/toy.yaml": f"_target_: dgbench.datasets.folder.list_folder\nbenchmark: {benchmark}"})

    def sizes(*words):
        fold = fold_of(one_run(*words, *TINY[:2], "target=a"))
        return [len(rows) for rows in (fold.training["b"], *fold.scored.values())]

    assert sizes("dataset=toy") == [16, 4, 4, 16, 4] and sizes("dataset=toy", "protocol=dassl") == [10, 4, 4, 6]
    assert set(catalog_of(*folder("data/TOY")).table.content) == set(catalog_of(*folder("whole")).table.content)


def opened(name, counts, monkeypatch):
    """The catalog of a copy with these counts, without its hundreds of thousands of files."""
    config = single_request(Composer([f"dataset={name}"]))[1].dataset
    classes = config.benchmark.classes if name != "domainnet" else list(map(str, range(345)))
    table = pd.DataFrame({"domain": np.repeat(list(config.benchmark.domains), counts)})
    table = table.assign(label=np.resize(classes, len(table)), path="x", group="", split="")
    monkeypatch.setattr(catalog, "_listed", lambda *_: (table, {}))
    monkeypatch.setattr(catalog, "survey", lambda *_: pd.DataFrame(Facts()._asdict(), table.index))
    found = catalog.open_catalog(replace(config, path="copy"), Path(), Path())
    return found.name, findings.faults(found, config)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "counts", "expected"),
    [
        ("terraincognita", [4879, 9767, 4020, 6122], "terraincognita_24788"),
        ("terraincognita", [4741, 9736, 3970, 5883], "terraincognita"),
        ("terraincognita", [4700, 9777, 3970, 5883], "terraincognita"),
        ("domainnet", [48129, 51605, 72266, 172500, 172947, 69128], "domainnet"),
        ("domainnet", [48833, 53201, 75759, 172500, 175327, 70386], "domainnet_596006"),
    ],
)
def test_each_version_opens_under_its_own_name(name, counts, expected, monkeypatch):
    assert opened(name, counts, monkeypatch) == (expected, [])


def test_another_count_is_no_version(monkeypatch):
    assert "is not terraincognita" in opened("terraincognita", [4879, 9767, 4020, 6121], monkeypatch)[1][0]


@pytest.mark.slow
def test_domainnet_has_domainbeds_values_for_it():
    def runs(*words):
        return expand(["dataset=domainnet", "target=real", "draw=range(1,60)", *words], outline=True).runs

    assert {run.training.eval_every for run in runs()} == {1000} and max(
        run.training.batch_size for run in runs()
    ) == 31
    assert {run.training.eval_every for run in runs("protocol=frozen")} == {50}


def test_a_level_between_domain_and_class_changes_nothing():
    for domain in make_tree("own").iterdir():
        shutil.copytree(domain, f"office31/{domain.name}/images")
    assert catalog_of(*folder("office31")).digest == catalog_of(*folder()).digest


def test_a_domain_of_one_class_with_subfolders_keeps_that_class():
    tree = make_tree("own")
    shutil.rmtree(tree / "c/dog")
    shutil.move(tree / "c/cat", "day1")
    shutil.copytree("day1", tree / "c/cat/day1")
    assert catalog_of(*folder()).classes == ["cat", "dog"]


def test_official_lists_work_on_every_second_image():
    make_tree("own", images=20)
    for domain in "abc":
        for part, numbers in (("train", range(4, 20)), ("crossval", range(4))):
            lines = [f"{domain}/{name}/{number:03}.png 1" for name in ("cat", "dog") for number in numbers]
            write_files({f"splits/{domain}_{part}_kfold.txt": "\n".join(lines)})
    fold = fold_of(one_run(*folder(), "split=official", "dataset.every=2", "target=a"))
    assert (len(fold.training["b"]), len(fold.scored["b", "out"])) == (16, 4)


def write_log(name, accuracy, last=100, draw=0, seed=0, algorithm="ERM", **hparams):
    args = {"dataset": "Toy", "algorithm": algorithm, "test_envs": [0], "trial_seed": seed, "hparams_seed": draw}
    common = {"args": args | {"steps": 101, "checkpoint_freq": None}, "hparams": {"lr": 0.1 + draw} | hparams}
    scores = {f"env{number}_{part}_acc": accuracy for number in range(2) for part in ("in", "out")}
    write_files(
        {f"logs/{name}/results.jsonl": "\n".join(json.dumps(common | scores | {"step": step}) for step in (0, last))}
    )


def test_a_domainbed_run_counts_once_it_reaches_its_last_step():
    write_log("whole", 0.7)
    write_log("cut", 0.9, last=50, seed=1)
    assert dgbench.table("logs")[["mean", "n", "unfinished"]].values[0].tolist() == [70, 1, 1]


def test_a_forks_keys_show_and_separate_rows_unless_they_are_drawn():
    for draw in range(3):
        write_log(f"small{draw}", 0.6, draw=draw, model_type="ViT-S", rank=4)
        write_log(f"base{draw}", 0.7, draw=draw, model_type="ViT-B", rank=4)
        write_log(f"wide{draw}", 0.8, draw=draw, model_type="ViT-B", rank=8)
        write_log(f"new{draw}", 0.9, draw=draw, algorithm="New", model_type="ViT-B", rank=8, new_lambda=draw / 2)
    table = dgbench.table("logs").query("target == 'average'")
    assert table[["backbone", "algorithm", "variant", "draws", "mean"]].values.tolist() == [
        ["ViT-B", "erm", "rank=4", 3, 70],
        ["ViT-B", "erm", "rank=8", 3, 80],
        ["ViT-B", "new", "rank=8", 3, 90],
        ["ViT-S", "erm", "", 3, 60],
    ]
    text = dgbench.report("logs")
    assert "model_type=ViT-S" in text and "resnet50" not in text and "Against ERM" in text


@pytest.mark.slow
def test_a_checkpoint_with_a_prefix(cli):
    words = ("backbone=resnet10t", "target=rot0", "backbone.weights=saved.pth")
    query, key = (timm.create_model("resnet10t").state_dict() for _ in range(2))

    def saved(**networks):
        state = {f"module.{prefix}.{name}": value for prefix, net in networks.items() for name, value in net.items()}
        torch.save({"epoch": 3, "state_dict": state | {"module.queue": torch.zeros(2)}}, "saved.pth")

    def loaded(*more):
        return make_backbone(one_run(*words, *more), CPU).net.layer4[0].conv1.weight

    saved(encoder_q=query)
    assert torch.equal(loaded(), query["layer4.0.conv1.weight"])
    saved(encoder_q=query, encoder_k=key)
    assert "backbone.prefix=encoder_q., backbone.prefix=encoder_k." in cli(*words, fails=True).err
    assert torch.equal(loaded("backbone.prefix=encoder_k."), key["layer4.0.conv1.weight"])


@pytest.mark.parametrize(("tag", "activation"), [("openai", "QuickGELU"), ("openai_ft_in1k", "GELU")])
def test_clip_gets_the_activation_that_it_was_trained_with(tag, activation):
    run = one_run(f"backbone=vit_base_patch16_clip_224.{tag}", "target=rot0", "dataset.image_size=32")
    with torch.device("meta"):
        assert type(image_backbone(run, blank=True).net.blocks[0].mlp.act).__name__ == activation
