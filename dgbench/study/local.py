"""Carrying out runs on this machine, as many at a time as suits them."""

import os
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from dgbench import store
from dgbench.hashing import digest
from dgbench.launchers.gpus import free_gpu
from dgbench.launchers.pool import side_by_side
from dgbench.machine import cores, free_memory, own_memory
from dgbench.places import cache_dir
from dgbench.progress import bar, count, say
from dgbench.run import Run
from dgbench.study.preflight import Models, kind_of
from dgbench.study.runner import execute
from dgbench.study.status import outcome_line
from dgbench.training.hardware import choose_device
from dgbench.training.setup import Setup

WORTH_A_START = 4000  # steps of small runs; fewer end before workers would have paid for loading torch
STEPS_PER_RUN = 10  # what setting up and recording a small run costs
SEATS = 4  # small runs on one GPU
HEADROOM = 1 << 28  # bytes that a small run needs beyond a process that has set one up


class Crew(NamedTuple):
    runs: list[Run]
    workers: int  # 0 for this process itself
    gpus: int  # how many the workers spread over


def _gpus(run: Run) -> int:
    return torch.cuda.device_count() if run.request.device in ("auto", "cuda") else 0


def _needs_this_process(run: Run) -> bool:
    """A callback may keep state from run to run, and a script's own classes exist nowhere else."""
    targets = [run.request.dataset.target, *(part.target for part in run.components.values())]
    return bool(run.request.callbacks) or any(target.startswith("__main__.") for target in targets)


def _workers(runs: list[Run], small: bool, models: Models) -> int:
    request, gpus = runs[0].request, _gpus(runs[0])
    if isinstance(request.workers, int):
        return 0 if request.workers == 1 else min(request.workers, len(runs))
    if any(map(_needs_this_process, runs)):
        return 0
    steps = sum(run.training.steps for run in runs if models[kind_of(run)].views)
    if not small:
        wanted = gpus
    elif steps + STEPS_PER_RUN * len(runs) < WORTH_A_START:
        wanted = 0
    else:
        wanted = min(cores() // (request.threads or 1), free_memory() // (own_memory() + HEADROOM))
        wanted = wanted if choose_device(request.device).type == "cpu" else min(wanted, SEATS * max(gpus, 1))
    return min(wanted, len(runs)) if min(wanted, len(runs)) > 1 else 0


def crews(runs: list[Run], models: Models) -> list[Crew]:
    """Small runs take a core each, or share GPUs. A large one takes all the cores, or a GPU to itself."""
    groups: dict[tuple[bool, str], list[Run]] = {}
    for run in runs:
        groups.setdefault((models[kind_of(run)].small, run.request.device), []).append(run)
    return [Crew(group, _workers(group, small, models), _gpus(group[0])) for (small, _), group in groups.items()]


def _job(directory: str, run: Run, gpus: int, seats: int) -> store.Record:
    os.chdir(directory)
    if not gpus:
        return execute(run)
    with free_gpu(cache_dir(run.request) / "gpus", gpus, seats) as index:
        record = execute(run.requested(replace(run.request, device=f"cuda:{index}")))
        torch.cuda.empty_cache()
    return record


def _fill_caches(runs: list[Run], models: Models) -> None:
    """Here they get all the cores, where one worker would build them while the others waited."""
    kinds = {}
    for run in runs:
        features = run.training.frozen and [run.group("backbone"), run.group("augment"), models[kind_of(run)].views]
        kinds[digest([run.data_digest, run.image_size, run.resize, features])] = run
    for run in kinds.values():
        with suppress(Exception):  # the runs that share this fault will record it
            Setup(run)


def _records(crew: Crew, models: Models, tick: Callable[[list[Run]], None]) -> Generator[store.Record, None, None]:
    runs, workers, gpus = crew
    if not workers:
        yield from map(execute, runs)
        return
    _fill_caches(runs, models)
    say(f"{count(workers, 'run')} at a time" + (f", on {count(gpus, 'GPU')}" if gpus else ""))
    seats = SEATS if gpus and models[kind_of(runs[0])].small else 1
    jobs = [partial(_job, os.getcwd(), run, gpus, seats) for run in runs]
    ended = side_by_side(jobs, workers, max(1, cores() // workers), lambda numbers: tick([runs[n] for n in numbers]))
    with closing(ended):
        for number, record in ended:
            yield record or replace(store.find(runs[number]), state="failed", cause="its process died")


def on_this_machine(runs: list[Run], models: Models) -> dict[str, store.Record]:
    """By id, what came of each. A failure may have been unable to write its own record."""
    attempts: dict[str, store.Record] = {}
    shape = "{l_bar}{bar}| {n:.1f}/{total} runs [{elapsed}<{remaining}]"
    with bar(None, "study", total=len(runs), bar_format=shape, smoothing=0, disable=len(runs) < 2) as progress:

        def tick(running: list[Run]) -> None:
            parts = sum(store.find(run).progress for run in running)
            progress.update(len(attempts) + parts - progress.n)

        for crew in crews(runs, models):
            with closing(_records(crew, models, tick)) as records:
                for record in records:
                    attempts[record.run.id] = record
                    say(f"[{len(attempts)}/{len(runs)}] {outcome_line(record)}")
                    progress.update(max(0, len(attempts) - progress.n))
    return attempts
