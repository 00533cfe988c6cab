"""What the first release stored. It wrote `format1.zip` and `ids.json`, and neither may be written again."""

import json
import zipfile
from pathlib import Path

import pytest
from support import ROOT

import dgbench
from dgbench.study.expand import expand

IDS = json.loads((ROOT / "tests/data/ids.json").read_text())


@pytest.fixture
def stored():
    zipfile.ZipFile(ROOT / "tests/data/format1.zip").extractall()
    return json.loads(Path("expected.json").read_text())


@pytest.mark.parametrize("command", IDS)
def test_ids_are_those_of_the_first_release(command):
    words = command.split()
    study, words = (words[1], words[2:]) if words[0] == "-cn" else (None, words)
    assert [run.id for run in expand(words, study, outline=True).runs] == IDS[command]


def test_finished_runs_stay_finished(stored, cli):
    for command in stored["done"]:
        assert ", 0 to do" in cli(*command.split(), "results_dir=runs").err, command


@pytest.mark.parametrize("name", ["own", "frozen"])
def test_an_exported_model_predicts_the_same(name, stored):
    labels, confidences = zip(*stored["predictions"][name], strict=True)
    predicted = dgbench.load_model(f"{name}.safetensors", "cpu").predict(["own/a"])
    assert tuple(predicted.label) == labels and tuple(predicted.confidence) == pytest.approx(confidences, abs=1e-5)
