"""Calling Hydra's callbacks, where a run is what Hydra calls a job."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from hydra.core.utils import JobReturn, JobStatus
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from dgbench.components import allow_local_imports
from dgbench.config.loader import one_line_errors
from dgbench.errors import UserError, describe
from dgbench.progress import say
from dgbench.run import Run, target_name
from dgbench.store import Record


@lru_cache(maxsize=1)  # a process keeps one set for a whole study
def _instances(configs: str) -> list[Any]:
    allow_local_imports()
    with one_line_errors():
        return [instantiate(config) for config in json.loads(configs).values()]


def _call(configs: dict[str, Any], hook: str, **arguments: Any) -> None:
    """As in Hydra, ends come in reverse order, and a callback that fails stops nothing."""
    callbacks = _instances(json.dumps(configs))
    for callback in reversed(callbacks) if hook.endswith("_end") else callbacks:
        try:
            getattr(callback, hook)(**arguments)
        except Exception as error:
            say(f"warning: {type(callback).__name__}.{hook} failed ({describe(error)})")


@contextmanager
def around_study(configs: dict[str, Any], config: DictConfig, multirun: bool) -> Iterator[None]:
    _instances.cache_clear()
    kind = "multirun" if multirun else "run"
    _call(configs, f"on_{kind}_start", config=config)
    try:
        yield
    finally:
        _call(configs, f"on_{kind}_end", config=config)


def _job_config(run: Run) -> DictConfig:
    job = {"runtime": {"output_dir": str(run.folder.absolute())}, "job": {"name": "dgbench", "id": run.id}}
    where = {"target": target_name(run.targets), "sources": run.sources, "seed": run.seed, "draw": run.draw}
    config = OmegaConf.create({"hydra": job | {"output_subdir": "."}, "results_dir": run.request.results_dir, **where})
    groups = {key.partition(".")[0] for key in run.values if "." in key}
    for key, value in run.values.items():
        OmegaConf.update(config, f"{key}.name" if key in groups else key, value)
    return config


@contextmanager
def around_run(record: Record, task: Any) -> Iterator[None]:
    """The job's return value is the run's record."""
    configs = record.run.request.callbacks
    if not configs:
        yield
        return
    config = _job_config(record.run)
    _call(configs, "on_job_start", config=config, task_function=task)
    yield
    result = JobReturn(cfg=config, working_dir=str(record.folder), task_name="dgbench")
    result.status = JobStatus.COMPLETED if record.finished else JobStatus.FAILED
    result.return_value = record if record.finished else UserError(record.cause)
    _call(configs, "on_job_end", config=config, job_return=result)
