"""What the first release stored. It wrote `format1.zip` and `ids.json`, and neither may be written again."""

import json
import re
import shutil
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from support import ROOT, SHORT, write_method

import dgbench
from dgbench import code
from dgbench.run import DATA_VERSION, Component
from dgbench.study.expand import expand

IDS = json.loads((ROOT / "tests/data/ids.json").read_text())


@pytest.fixture
def stored(monkeypatch):
    monkeypatch.delitem(sys.modules, "first_release", raising=False)  # each test unpacks its own
    zipfile.ZipFile(ROOT / "tests/data/format1.zip").extractall()
    return json.loads(Path("expected.json").read_text())


@pytest.mark.parametrize("command", IDS)
@pytest.mark.slow
def test_ids_are_those_of_the_first_release(command):
    words = command.split()
    study, words = (words[1], words[2:]) if words[0] == "-cn" else (None, words)
    if "backbone=dinov2_small" in words:  # its default rate was mended; the changelog gives the old one
        assert not {run.id for run in expand(words, study, outline=True).runs} & set(IDS[command])
        words.append("lr=5e-5")
    if study == "quick":  # so was OCR's weight on frozen features
        words.append("algorithm.weight=0.2")
    assert [run.id for run in expand(words, study, outline=True).runs] == IDS[command]


@pytest.mark.slow
def test_finished_runs_stay_finished(stored, cli):
    for command in stored["done"]:
        assert ", 0 to do" in cli(*command.split(), "results_dir=runs").err, command


@pytest.mark.parametrize("name", ["own", "frozen"])
def test_an_exported_model_predicts_the_same(name, stored):
    labels, confidences = zip(*stored["predictions"][name], strict=True)
    predicted = dgbench.load_model(f"{name}.safetensors", "cpu").predict(["own/a"])
    assert tuple(predicted.label) == labels and tuple(predicted.confidence) == pytest.approx(confidences, abs=1e-5)


def test_runs_that_a_fix_changes_are_repeated_and_get_rows_of_their_own(stored, cli):
    for command in stored["redo"]:
        assert " 0 done" in cli(*command.split(), "results_dir=runs").err, command
    table = dgbench.table("runs").query("algorithm in ['dann', 'cdann', 'swad'] and target == 'rot0'")
    assert len(table) == 6 and not table.duplicated(["algorithm", "variant"]).any()


def test_the_tables_keep_their_numbers(stored):
    def rows(text):
        return [line.replace(" §", "").replace("§", "") for line in text.splitlines() if line.startswith("| ")]

    benchmarks = re.sub(r"### own.*?(?=###)", "", stored["report"], flags=re.DOTALL)  # its ties are settled anew
    benchmarks = re.sub(r"### Against.*?(?=###|$)", "", benchmarks, flags=re.DOTALL)  # intervals now hold together
    assert not set(rows(benchmarks)) - set(rows(dgbench.report("runs", format="markdown")))


def test_old_runs_have_metrics_but_no_predictions(stored, capsys):
    assert dgbench.table("runs", "metrics")["mean"].notna().all()
    capsys.readouterr()
    assert dgbench.load_predictions("runs").empty and len(capsys.readouterr().err.splitlines()) == 1


def test_one_damaged_confusion_file_is_named(stored, cli):
    chosen = dgbench.select("runs").query("algorithm == 'irm'").run.item()
    Path("runs", chosen, "confusion.npz").write_bytes(bytes(100))
    output = cli("report", "runs", "--table", "metrics")
    assert chosen in output.err and "groupdro" in output.out


def test_old_runs_export_with_or_without_their_weights(stored, cli):
    cli("export", "runs", "algorithm=dann")  # its code has changed since
    labels, confidences = zip(*stored["predictions"]["dann"], strict=True)
    predicted = dgbench.load_model("model.safetensors", "cpu").predict(["own/a"])
    assert tuple(predicted.label) == labels and tuple(predicted.confidence) == pytest.approx(confidences, abs=1e-5)
    for words in (["algorithm=first_release"], ["dataset=own", "seed=1", "dataset.path=own"]):
        assert "Repeating" in cli("export", "runs", *words, "--force").err


def test_own_code_that_ran_otherwise_than_written_is_not_taken_as_done():
    write_method("plain_code", "def loss(self, batch):\n    return {}")
    write_method("predicting_code", "def predict(self, x):\n    return -self(x)")
    assert [code.ran_as_written(Component(f"{name}_code.Method")) for name in ("plain", "predicting")] == [True, False]


def test_own_code_that_ran_under_python_3_12_stays_done_and_exports(cli):
    body = """
        def loss(self, batch):
            name = f"{'lo'}ss"
            return {name: risks(self(batch.x), batch.y).mean()}
    """
    write_method("quoting", body)
    words = (*SHORT, "algorithm=quoting")
    (new,) = dgbench.run_study(*words, "results_dir=new")
    with pytest.MonkeyPatch.context() as patch:  # as ast.unparse of 3.12.1 writes it
        patch.setattr(code.version, "__defaults__", (lambda source: code._text(source).replace('"', "'"),))
        (old,) = dgbench.run_study(*words)
        cli("export")
    (found,) = expand(words).runs
    assert found.id == old.run.id != new.run.id and not expand(words).to_do()
    assert dgbench.load_model("model.safetensors").classes == old.run.classes


@pytest.mark.slow
def test_a_published_archive_counts_as_done_and_opens_by_itself(cli):
    shutil.copy(ROOT / "results/published/digits_ocr/runs.zip", "runs.zip")
    assert "360 done, 0 to do" in cli("plan", "-cn", "robustness", "results_dir=.").out
    study = expand(["results_dir=."], "adaptation")
    assert len(study.runs) == 144 and {run.followup.name for run in study.to_do()} == {"cotta"}
    assert dgbench.table("runs.zip").equals(dgbench.table(ROOT / "results/published/digits_ocr"))


def test_a_revised_split_takes_the_place_of_the_earlier_run(stored):
    words = [*next(command for command in stored["done"] if "own" in command).split(), "results_dir=runs"]
    (old,) = dgbench.run_study(*words)
    new = replace(old, run=old.run.changed({DATA_VERSION: 2}))
    replace(new, folder=new.run.folder).save()
    assert {old.run.id, new.run.id} & set(dgbench.load_results("runs").run) == {new.run.id}


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "algorithm=ocr dataset=pacs backbone=resnet18 target=sketch steps=300 algorithm.weight=0.1",
        "-m algorithm=erm,vrex,swad dataset=pacs,vlcs seed=0,1,2 protocol=frozen",
        "-cn domainbed hydra/launcher=slurm hydra.launcher.partition=gpu hydra.launcher.gres=gpu:1 draw=0",
        "-cn pacs hydra/launcher=joblib hydra.launcher.n_jobs=4",
        "-cn robustness dataset=pacs backbone=resnet18 seed=0",
        "adapt=shot adapt.ocr=0,0.2 dataset=officehome sources=each",
        "algorithm=miro averaging=swad dataset=pacs augment.ordinary.flip=0 class_balanced=true",
        "algorithm=dann,cdann algorithm.weight=0.5 algorithm.width=64 algorithm.depth=3",
    ],
)
def test_commands_from_the_first_manual_still_expand(command):
    words = [word for word in command.split() if word != "-m"]
    study, words = (words[1], words[2:]) if words[0] == "-cn" else (None, words)
    assert expand(words, study, outline=True).runs


@pytest.mark.slow
def test_python_calls_from_the_first_manual_still_run():
    assert "24 to do" in str(dgbench.plan_study("seed=0", "steps=2", study="demo"))
    runs = dgbench.run_study("algorithm=erm,vrex", "seed=0,1", "steps=2", "target=rot0")
    assert len(dgbench.load_results(runs)) == 40 and len(dgbench.select(runs, "oracle")) == 4
    assert len(dgbench.table(runs, "comparison")) == 1 and "| vrex |" in dgbench.report(runs, format="markdown")
    assert dgbench.load_model(dgbench.export_model(where={"algorithm": "erm"})).classes == list("0123456789")
