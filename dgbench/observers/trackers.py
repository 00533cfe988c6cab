"""Sending a run's evaluations to TensorBoard, Weights & Biases or MLflow. The record does not depend on them."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from dgbench.errors import describe
from dgbench.files import locked, write_json
from dgbench.progress import say
from dgbench.run import Run, target_name
from dgbench.selection import validation
from dgbench.store import Record
from dgbench.training.evaluate import Score
from dgbench.training.trainer import Observer, Trainer

PROJECT = "dgbench"


class Client(Protocol):
    """Made from the run, and from its own `id` of an earlier attempt, if there was one."""

    id: str

    def log(self, step: int, values: dict[str, float]) -> None: ...

    def close(self, finished: bool) -> None: ...


def _settings(run: Run) -> dict[str, Any]:
    return run.values | {"target": target_name(run.targets), "seed": run.seed, "draw": run.draw, "run": run.id}


def _folder(run: Run, name: str) -> Path:
    (folder := Path(run.request.results_dir, name).absolute()).mkdir(exist_ok=True)
    return folder


class TensorBoard:
    def __init__(self, run: Run, id: str | None) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self.id = id or re.sub(r"[^\w=+-]", "_", f"{run} {run.id[:8]}")
        self.writer = SummaryWriter(str(_folder(run, "tensorboard") / self.id))

    def log(self, step: int, values: dict[str, float]) -> None:
        for name, value in values.items():
            self.writer.add_scalar(name, value, step)
        self.writer.flush()

    def close(self, finished: bool) -> None:
        self.writer.close()


class WeightsAndBiases:
    def __init__(self, run: Run, id: str | None) -> None:
        import wandb

        self.run = wandb.init(
            project=os.getenv("WANDB_PROJECT", PROJECT),
            dir=os.getenv("WANDB_DIR", run.request.results_dir),
            name=str(run),
            config=_settings(run),
            id=id,
            resume="allow" if id else None,
            reinit="create_new",
            settings=wandb.Settings(silent=True, console="off"),
        )
        self.id = self.run.id

    def log(self, step: int, values: dict[str, float]) -> None:
        self.run.log(values, step=step, commit=True)

    def close(self, finished: bool) -> None:
        self.run.finish(0 if finished else 1)


class MLflow:
    def __init__(self, run: Run, id: str | None) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import Param

        self.client = client = MlflowClient(
            os.getenv("MLFLOW_TRACKING_URI") or f"sqlite:///{_folder(run, 'mlflow')}/mlflow.db"
        )
        if id is None:
            name = os.getenv("MLFLOW_EXPERIMENT_NAME", PROJECT)
            known = client.get_experiment_by_name(name)
            id = client.create_run(
                known.experiment_id if known else client.create_experiment(name), run_name=str(run)
            ).info.run_id
            client.log_batch(id, params=[Param(key, str(value)) for key, value in _settings(run).items()])
        self.id = id

    def log(self, step: int, values: dict[str, float]) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        self.client.log_batch(
            self.id, [Metric(re.sub(r"[^\w./ -]", "_", name), value, now, step) for name, value in values.items()]
        )

    def close(self, finished: bool) -> None:
        self.client.set_terminated(self.id, "FINISHED" if finished else "KILLED")


CLIENTS: dict[str, Callable[[Run, str | None], Client]] = {
    "tensorboard": TensorBoard,
    "wandb": WeightsAndBiases,
    "mlflow": MLflow,
}


def _values(record: Record, evaluation: int) -> dict[str, float]:
    values = {f"train/{name}": value for name, value in record.training[evaluation].items()}
    values[f"validation/{record.run.metric}"] = validation(record)[evaluation]
    for column, (domain, split) in enumerate(record.parts):
        values[f"{domain}/{split}/accuracy"] = record.accuracy[evaluation][column]
        values[f"{domain}/{split}/loss"] = record.loss[evaluation][column]
    return {name: value for name, value in values.items() if value is not None}


class Tracker(Observer):
    """It notes the last step that it sent, so that a resumed run continues its curve and repeats no point."""

    def __init__(self, name: str, record: Record) -> None:
        self.name, self.record, self.note = name, record, record.folder / f"{name}.json"
        self.client: Client | None = None
        self.sent = -1

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            say(f"warning: {self.name} failed, and {self.record.run} goes on without it ({describe(error)[:300]})")
            self.client = None

    @contextmanager
    def watching(self, trainer: Trainer, until: int) -> Iterator[None]:
        with self._harmless():
            id, self.sent = json.loads(self.note.read_bytes()) if self.note.exists() else (None, -1)
            with locked(self.record.folder.with_name(".tracker.lock")):  # the first run creates what all share
                self.client = CLIENTS[self.name](self.record.run, id)
        opened = self.client
        try:
            yield
        finally:
            with self._harmless():
                if opened:
                    opened.close(finished=trainer.step >= until or trainer.diverged)

    def on_evaluation(self, trainer: Trainer, scores: list[Score], terms: dict[str, float]) -> None:
        with self._harmless():
            for evaluation, step in enumerate(self.record.steps):
                if self.client and step > self.sent:
                    self.client.log(step, _values(self.record, evaluation))
                    self.sent = step
                    write_json(self.note, [self.client.id, step])
