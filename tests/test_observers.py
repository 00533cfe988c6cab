"""Per-image predictions, and the trackers' real clients writing to local files."""

import json
import sys
import time
from pathlib import Path

import pytest
from support import SHORT, folder, make_tree, one_run

import dgbench
from dgbench.observers import trackers
from dgbench.reporting.load import RUN_COLUMNS
from dgbench.selection import validation
from dgbench.store import Record
from dgbench.study.session import Session


@pytest.mark.slow
@pytest.mark.parametrize("word", ["protocol=digits", "protocol=tllib", "algorithm=swad", "adapt=tent", "attack=fgsm"])
def test_predictions_give_the_tables_cells(word):
    dgbench.run_study(*SHORT, "target=rot0,rot60", "steps=20", "lr=0.1", word, "results_dir=runs")
    images = dgbench.load_predictions("runs").query("domain == target and split == 'in'")
    name = {"adapt": "adaptation", "attack": "robustness"}.get(word.partition("=")[0], "generalization")
    images = images[images.stage == ("" if name == "generalization" else word)]
    accuracy = 100 * (images.label == images.predicted).groupby(images.target).mean()
    assert accuracy.tolist() == pytest.approx(dgbench.table("runs", name)["mean"][:2].tolist())


def test_predictions_name_their_files_and_agree_with_the_exported_model(cli):
    make_tree("own", images=10)
    cli(*folder(), "target=a")
    cli("export")
    images = dgbench.load_predictions()
    assert list(images) == [*RUN_COLUMNS, "step", "path", "domain", "split", "label", "predicted", "confidence"]
    assert [list(Path(path).parts[-3:-1]) for path in images.path] == images[["domain", "label"]].values.tolist()
    again = dgbench.load_model("model.safetensors").predict(images.path)
    assert again.label.tolist() == images.predicted.tolist()
    assert again.confidence.tolist() == pytest.approx(images.confidence.tolist(), abs=1e-6)


def from_tensorboard(record):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    (place,) = Path("results/runs/tensorboard").iterdir()
    return [(event.step, event.value) for event in EventAccumulator(str(place)).Reload().Scalars("validation/accuracy")]


def from_mlflow(record):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{Path('results/runs/mlflow/mlflow.db').absolute()}")
    (run,) = client.search_runs([client.get_experiment_by_name("dgbench").experiment_id])
    assert (run.info.status, run.data.params["algorithm"]) == ("FINISHED", "erm")
    return [(point.step, point.value) for point in client.get_metric_history(run.info.run_id, "validation/accuracy")]


def from_wandb(record):
    """Its files are LevelDB logs of protocol buffers: a header, then entries of checksum, length, kind and content."""
    from wandb.proto.wandb_internal_pb2 import Record as Entry

    paths, points = sorted(Path("results/runs/wandb").glob("offline-run-*/*.wandb")), []
    assert len({path.name for path in paths}) == 1  # one id
    for data in (path.read_bytes() for path in paths):
        start = 7
        while start < len(data):
            end = start + 7 + int.from_bytes(data[start + 4 : start + 6], "little")
            history = {
                item.key or item.nested_key[0]: item.value_json
                for item in Entry.FromString(data[start + 7 : end]).history.item
            }
            points += [(int(history["_step"]), json.loads(history["validation/accuracy"]))] if history else []
            start = end
    return points


@pytest.mark.slow
@pytest.mark.parametrize("read", [from_tensorboard, from_wandb, from_mlflow])
def test_a_resumed_run_continues_its_curve(read, monkeypatch, tmp_path, capsys):
    name = read.__name__.removeprefix("from_")
    settings = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    for key, value in (settings | {f"WANDB_{kind}_DIR": str(tmp_path) for kind in ("CACHE", "CONFIG", "DATA")}).items():
        monkeypatch.setenv(key, value)
    session = Session(Record(run := one_run(*SHORT, f"tracker={name}"), run.folder, "running"))
    run.folder.mkdir(parents=True)
    session.train(until=2)
    session.checkpoints.save()
    session.train(until=3, others=[trackers.Tracker(name, session.record)])  # a step past the checkpoint is sent
    if name == "wandb":
        time.sleep(1)  # its folders are named by the second
    (record,) = dgbench.run_study(*SHORT, f"tracker={name}")
    steps, values = zip(*read(record), strict=True)
    assert (
        steps == (0, 2, 4, 5)
        and values == pytest.approx(validation(record))
        and "warning" not in capsys.readouterr().err
    )


@pytest.mark.slow
@pytest.mark.parametrize("failing", ["__init__", "log", "close"])
def test_a_tracker_that_fails_loses_no_run(failing, monkeypatch, capsys):
    methods = {name: lambda *arguments, **options: None for name in ("__init__", "log", "close")}
    client = type("Client", (), methods | {"id": "1", failing: lambda *arguments, **options: 1 / 0})
    monkeypatch.setitem(trackers.CLIENTS, "mlflow", client)
    (tracked,), (plain,) = dgbench.run_study(*SHORT, "tracker=mlflow"), dgbench.run_study(*SHORT, "results_dir=plain")
    assert tracked.loss == plain.loss and capsys.readouterr().err.count("mlflow failed") == 1


def test_a_missing_client_gets_one_line(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    (line,) = cli(*SHORT, "tracker=wandb", fails=True).err.splitlines()
    assert "'dgbench[wandb]'" in line
