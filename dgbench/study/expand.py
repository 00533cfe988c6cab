"""A study: all the runs that a command asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from dgbench import store
from dgbench.config.compose import MAX_RUNS, Composed, Composer
from dgbench.config.domains import check_known, roles
from dgbench.config.identity import RunMaker
from dgbench.config.request import make_request
from dgbench.config.template import Template
from dgbench.datasets.catalog import MissingData, stand_in
from dgbench.datasets.dataset import Dataset, cast_of, remember
from dgbench.errors import require, some
from dgbench.keys import Request
from dgbench.places import data_dir
from dgbench.progress import say
from dgbench.run import Run
from dgbench.selection import kept

KEEP_WEIGHTS_UP_TO = 12  # runs
# Left out of the command that a report gives for a run.
LOCAL_KEYS = (
    "results_dir",
    "cache_dir",
    "device",
    "workers",
    "keep_weights",
    "checkpoint_seconds",
    "max_jobs",
    "download",
    "selection",
    "tracker",
)


@dataclass
class Study:
    composer: Composer
    runs: list[Run]
    datasets: dict[str, Dataset]  # by digest

    def to_do(self) -> list[Run]:
        return [run for run in self.runs if needs_work(store.find(run), run)]


def needs_work(record: store.Record, run: Run) -> bool:
    if not record.finished or run.followup or run.request.keep_weights is not True:
        return not record.finished
    choice = kept(record)
    return choice is not None and not record.weights(choice.step).exists()


def open_dataset(request: Request, outline: bool) -> Dataset:
    try:
        dataset = Dataset(request)
    except MissingData as missing:
        if outline:
            say(f"note: {missing}")
            return Dataset(request, stand_in(request.dataset))
        if not (request.download and request.dataset.download):
            raise
        from dgbench.datasets.download import download

        download(request.dataset, data_dir(request))
        dataset = Dataset(request)
    catalog = dataset.catalog
    for line in dataset.warnings:
        say(f"warning: {catalog.name}: {line}")
    if catalog.table.truncated.any():
        say(f"warning: truncated: {some(catalog.table.path[catalog.table.truncated])}")
    if dataset.warnings:
        say("`dgbench audit`, with the same keys, has the details.")
    return remember(dataset)


def _command(composer: Composer, composed: Composed) -> list[str]:
    study = ["-cn", composer.study] if composer.study else []
    places = ["--config-dir", str(composer.config_dir)] if composer.config_dir else []
    places += [word for word in composer.hydra_words if word.startswith("hydra.searchpath=")]
    return [*study, *places, *(word for word in composed.words if word.partition("=")[0] not in LOCAL_KEYS)]


def _format_1_versions(results_dir: str) -> set[Any]:
    """The versions of the users' code in stored runs."""
    records = store.read_all(Path(results_dir))
    return {part.version for record in records for part in record.run.components.values()}


def expand(
    overrides: Sequence[str], study: str | None = None, outline: bool = False, config_dir: str | Path | None = None
) -> Study:
    """With `outline`, a benchmark that is not on this machine is taken from its config."""
    composer = Composer(overrides, study, config_dir)
    configs = composer.configs()
    requests = [replace(make_request(composed), callbacks=composer.callbacks) for composed in configs]
    require(len({request.results_dir for request in requests}) == 1, "a study needs one results_dir")
    templates = [Template(composed, request) for composed, request in zip(configs, requests, strict=True)]
    opened: dict[str, Dataset] = {}
    for request in requests:
        if (key := str([request.dataset, request.data_dir])) not in opened:
            opened[key] = open_dataset(request, outline)
    first = configs[0].config
    check_known(first["target"], first["sources"], [dataset.catalog.domains for dataset in opened.values()])

    runs: dict[str, Run] = {}
    stored_versions = cache(_format_1_versions)
    for composed, request, template in zip(configs, requests, templates, strict=True):
        dataset, config = opened[str([request.dataset, request.data_dir])], composed.config
        maker = RunMaker(
            template, replace(request, command=_command(composer, composed), warnings=dataset.warnings), dataset
        )
        earlier = maker.format_1_versions()  # a folder that knows the code by that name goes on doing so
        maker.settings |= {key: name for key, name in earlier.items() if name in stored_versions(request.results_dir)}
        cast = roles(config["target"], config["sources"], dataset.catalog.domains, request.selection == "leave-one-out")
        size = len(runs) + len(cast) * len(composed.seeds) * len(composed.draws)
        require(size <= MAX_RUNS, f"this study has more than the limit of {MAX_RUNS:,} runs")
        for run in (maker.run(role, seed, draw) for draw in composed.draws for seed in composed.seeds for role in cast):
            _check(run, dataset)
            runs.setdefault(run.id, run)
    require(runs, "target and sources leave no run: they must be different domains of one dataset")

    result = list(runs.values())
    if requests[0].keep_weights == "auto" and len(result) > KEEP_WEIGHTS_UP_TO:
        result = [run.requested(replace(run.request, keep_weights=False)) for run in result]
    return Study(composer, result, {dataset.catalog.digest: dataset for dataset in opened.values()})


def _check(run: Run, dataset: Dataset) -> None:
    training = run.training
    if run.followup:
        require(run.targets, f"{run.followup.group} needs a target")
    if dataset.catalog.present:
        require(not (faults := dataset.fold_faults(cast_of(run))), "\n".join(faults))
    if dataset.catalog.present or not training.epochs:
        require(training.head_steps <= training.steps, f"head_steps must not exceed the {training.steps} steps")
        require(training.warmup_steps <= training.steps, f"warmup_steps must not exceed the {training.steps} steps")
