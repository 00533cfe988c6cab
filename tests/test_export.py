import io
import json
import os
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import SHORT, folder, in_new_process, make_tree, write_method

import dgbench
from dgbench.datasets.dataset import cast_of, dataset_of
from dgbench.selection import kept
from dgbench.training.evaluate import score

RESNET = ("backbone=resnet18", "backbone.pretrained=false", "dataset.image_size=32", "steps=2", "precision=bf16")


@pytest.mark.parametrize(
    "words",
    [
        ("algorithm=miro", "keep_weights=false"),
        ("algorithm=swad", "steps=12"),
        pytest.param(RESNET, marks=pytest.mark.slow),  # most CPUs emulate bf16
        ("protocol=frozen",),
    ],
)
def test_an_exported_model_gives_the_recorded_scores(words, cli):
    make_tree("own", images=15)
    (record,) = dgbench.run_study(*folder(), "target=a", *words)
    cli("export")
    model, dataset = dgbench.load_model("model.safetensors"), dataset_of(record.run)
    evaluation = kept(record).evaluation
    for column, rows in enumerate(dataset.fold(cast_of(record.run)).scored.values()):
        result = score(model.logits(dataset.catalog.table.path[rows].tolist()), dataset.catalog.labels[rows])
        assert result.accuracy == record.accuracy[evaluation][column]
        assert result.loss == pytest.approx(record.loss[evaluation][column], rel=1e-5)


@pytest.mark.slow
def test_a_model_of_all_domains_works_elsewhere_offline(cli, tmp_path):
    make_tree("own", classes=("007", "=dog"), images=15)
    write_method("taken_away", "def loss(self, batch):\n    return {'loss': risks(self(batch.x), batch.y).mean()}")
    assert (
        "on source validation"
        in cli(*folder(), "algorithm=taken_away", "target=none", "steps=30", "lr=0.01", "augment=none").out
    )
    Path("away").mkdir()
    cli("export", "target=none", "-o", "away/model.safetensors")
    result = in_new_process(
        "predict", "model.safetensors", tmp_path / "own/b", cwd="away", env=os.environ | {"HF_HUB_OFFLINE": "1"}
    )
    table = pd.read_csv(io.StringIO(result.stdout), dtype=str)
    assert table.label.tolist() == ["007"] * 15 + ["'=dog"] * 15, result.stderr


def test_export_asks_when_unsure_and_overwrites_nothing(cli):
    records = dgbench.run_study(*SHORT, "algorithm=erm,irm", "draw=0,1,2")
    assert "2 models match" in cli("export", fails=True).err
    assert "no finished run" in cli("export", "algorithm=ocr", fails=True).err
    chosen = dgbench.select(records, "oracle").set_index("algorithm").loc["irm"]
    message = cli("export", "algorithm=irm", "--selection", "oracle").err
    assert f"step {chosen.step}" in message and "oracle" in message
    with safe_open("model.safetensors", "pt") as file:
        assert json.loads(file.metadata()["dgbench"])["origin"]["run"] == chosen.run
    assert "exists" in cli("export", records[0].folder, fails=True).err
    cli("export", records[0].folder, "--force")


def exported_run(cli, *words):
    cli("export", *words, "--force")
    with safe_open("model.safetensors", "pt") as file:
        return json.loads(file.metadata()["dgbench"])["origin"]["run"]


@pytest.mark.slow
def test_export_takes_the_words_that_a_report_takes(cli):
    (plain,) = dgbench.run_study(*SHORT)
    for other in ("averaging=ema", "tune=head", "optimizer=adamw", "metric=macro_f1"):
        dgbench.run_study(*SHORT, other)
    words = "averaging=none", "tune=full", "optimizer=adam", "metric=accuracy", "head=linear", "seed=auto"
    assert exported_run(cli, *words) == plain.run.id
    offered = cli("export", "--force", fails=True).err.splitlines()[1:]
    assert len({exported_run(cli, *line.split()) for line in offered}) == len(offered) == 5


def test_export_finds_the_fold_that_holds_a_site_out(cli):
    make_tree("own", domains=[f"site{number:02}" for number in range(21)], images=3)
    records = dgbench.run_study(*folder(), "steps=1")
    (fold,) = [record.run for record in records if "site07" in record.run.targets]
    assert len(fold.targets) > 1 and exported_run(cli, "target=site07") == fold.id


def test_predict_names_what_it_cannot_use(cli):
    cli(*SHORT)
    cli("export")
    make_tree("own").joinpath("a/bad.jpg").write_text("x")
    assert "bad.jpg" in cli("predict", "model.safetensors", "own", fails=True).err
    assert len(cli("predict", "model.safetensors", "own", "--skip-damaged").out.splitlines()) == 37
    torch.save({}, "pickle.pt")
    assert "not a model" in cli("predict", "pickle.pt", "own", fails=True).err


def test_stored_files_cannot_name_code_to_run(cli):
    Path("payload.py").write_text("open('ran', 'w')")
    (record,) = dgbench.run_study(*SHORT)
    cli("export")
    with safe_open("model.safetensors", "pt") as file:
        header = file.metadata()["dgbench"].replace("dgbench.backbones.small.cnn", "payload.run")
    save_file(load_file("model.safetensors"), "tampered.safetensors", {"dgbench": header})
    assert "payload.run" in cli("predict", "tampered.safetensors", ".", fails=True).err
    path = record.folder / "run.json"
    path.write_text(path.read_text().replace("dgbench.algorithms.erm.ERM", "payload.run"))
    assert "payload.run" in cli("export", "--force", fails=True).err
    assert not Path("ran").exists()
