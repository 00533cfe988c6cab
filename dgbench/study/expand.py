"""A study: all the runs that a command asks for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from dgbench import store
from dgbench.config.compose import MAX_RUNS, Composed, Composer
from dgbench.config.domains import Roles, check_known, roles
from dgbench.config.identity import RunMaker
from dgbench.config.request import make_request
from dgbench.config.template import Template
from dgbench.datasets.catalog import MissingData, stand_in
from dgbench.datasets.dataset import Dataset, cast_of, remember
from dgbench.errors import require, some
from dgbench.keys import Request
from dgbench.places import data_dir
from dgbench.progress import say
from dgbench.run import BY_IMAGE, Run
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
    "margin",
    "max_seeds",
)


class Part(NamedTuple):
    """What one config adds to a study."""

    maker: RunMaker
    roles: list[Roles]
    composed: Composed


@dataclass
class Study:
    composer: Composer
    parts: list[Part]
    runs: list[Run] = field(default_factory=list)  # under seed=auto, those so far

    @cached_property
    def datasets(self) -> dict[str, Dataset]:
        """By digest."""
        return {part.maker.dataset.catalog.digest: part.maker.dataset for part in self.parts}

    def runs_of(self, seeds: Sequence[int] | None = None) -> list[Run]:
        """By default, of the seeds that the configs name."""
        runs: dict[str, Run] = {}
        for maker, cast, composed in self.parts:
            size = len(runs) + len(cast) * len(seeds or composed.seeds) * len(composed.draws)
            require(size <= MAX_RUNS, f"this study has more than the limit of {MAX_RUNS:,} runs")
            for draw, seed, role in product(composed.draws, seeds or composed.seeds, cast):
                _check(run := maker.run(role, seed, draw), maker.dataset)
                runs.setdefault(run.id, run)
        require(runs, "target and sources leave no run: they must be different domains of one dataset")
        many = len(runs) > KEEP_WEIGHTS_UP_TO or self.composer.sequential
        return [
            run.requested(replace(run.request, keep_weights=False))
            if many and run.request.keep_weights == "auto"
            else run
            for run in runs.values()
        ]

    def to_do(self) -> list[Run]:
        return unfinished(self.runs)


def unfinished(runs: list[Run]) -> list[Run]:
    return [run for run in runs if needs_work(store.find(run), run)]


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


def _stored(results_dir: str) -> list[Run]:
    return [record.run for record in store.read_all(Path(results_dir))]


def _as_the_folder_knows_it(maker: RunMaker, stored: Callable[[], list[Run]]) -> None:
    """A folder that has runs from before a change of identity goes on as it was, so that they stay finished."""
    for key, name in maker.earlier_versions():
        if any(part.version == name for run in stored() for part in run.components.values()):
            maker.settings[key] = name
    if maker.settings["frozen"] and maker.dataset.config.own:
        same_data = (run for run in stored() if run.settings.get("dataset.digest") == maker.dataset.catalog.digest)
        if not any(run.training.frozen and BY_IMAGE not in run.settings for run in same_data):
            maker.settings[BY_IMAGE] = "by_image"


def expand(
    overrides: Sequence[str], study: str | None = None, outline: bool = False, config_dir: str | Path | None = None
) -> Study:
    """With `outline`, a benchmark that is not on this machine is taken from its config."""
    composer = Composer(overrides, study, config_dir)
    configs = composer.configs()
    requests = [
        replace(make_request(composed), callbacks=composer.callbacks, sequential=composer.sequential)
        for composed in configs
    ]
    require(len({request.results_dir for request in requests}) == 1, "a study needs one results_dir")
    templates = [Template(composed, request) for composed, request in zip(configs, requests, strict=True)]
    opened: dict[str, Dataset] = {}
    for request in requests:
        if (key := str([request.dataset, request.data_dir])) not in opened:
            opened[key] = open_dataset(request, outline)
    for composed in configs:
        check_known(composed.config, [dataset.catalog.domains for dataset in opened.values()])

    result = Study(composer, [])
    stored = cache(partial(_stored, requests[0].results_dir))
    for composed, request, template in zip(configs, requests, templates, strict=True):
        dataset, config = opened[str([request.dataset, request.data_dir])], composed.config
        maker = RunMaker(
            template, replace(request, command=_command(composer, composed), warnings=dataset.warnings), dataset
        )
        _as_the_folder_knows_it(maker, stored)
        cast = roles(config, dataset.catalog.domains, request.selection == "leave-one-out")
        result.parts.append(Part(maker, cast, composed))
    result.runs = result.runs_of()
    if folded := {tuple(run.targets) for run in result.runs if len(run.targets) > 2 and not run.chosen_sources}:
        sites = sum(map(len, folded))
        say(f"The {sites:,} domains are held out in {len(folded)} folds; target=each would train a model for each.")
    return result


def _check(run: Run, dataset: Dataset) -> None:
    training = run.training
    if run.followup:
        require(run.targets, f"{run.followup.group} needs a target")
    if dataset.catalog.present:
        require(not (faults := dataset.fold_faults(cast_of(run))), "\n".join(faults))
    if dataset.catalog.present and training.metric == "auroc":
        parts = dataset.fold(cast_of(run)).validation.values()
        mixed = any(len(set(dataset.catalog.labels[rows])) > 1 for rows in parts)
        require(mixed, "metric=auroc needs a validation part with two classes or more")
    if dataset.catalog.present or not training.epochs:
        require(training.last_step < training.steps, f"final_step must be below the {training.steps} steps")
        require(training.head_steps <= training.steps, f"head_steps must not exceed the {training.steps} steps")
        require(training.warmup_steps <= training.steps, f"warmup_steps must not exceed the {training.steps} steps")
