"""A study: all the runs that a command asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from dgbench import store
from dgbench.config.compose import MAX_RUNS, Composer
from dgbench.config.domains import check_known, roles
from dgbench.config.settings import Row, make_request
from dgbench.datasets import findings
from dgbench.datasets.catalog import MissingData, stand_in
from dgbench.datasets.dataset import Dataset, remember
from dgbench.errors import require, some
from dgbench.places import data_dir
from dgbench.progress import count, say
from dgbench.run import Run
from dgbench.selection import kept

KEEP_WEIGHTS_UP_TO = 12  # runs
LOCATION_KEYS = ("results_dir", "cache_dir", "device", "keep_weights", "checkpoint_seconds", "max_jobs", "download")


@dataclass
class Study:
    composer: Composer
    runs: list[Run]
    datasets: dict[str, Dataset]  # by digest

    @property
    def launcher(self) -> str:
        """basic, joblib, slurm, ..."""
        return self.composer.hydra.launcher._target_.rpartition(".")[2].removesuffix("Launcher").lower()

    def to_do(self) -> list[Run]:
        return [run for run in self.runs if needs_work(store.find(run), run)]


def needs_work(record: store.Record, run: Run) -> bool:
    if not record.finished or run.followup or run.request["keep_weights"] is not True:
        return not record.finished
    choice = kept(record)
    return choice is not None and not record.weights(choice.step).exists()


def open_dataset(request: dict[str, Any], outline: bool) -> Dataset:
    try:
        dataset = Dataset(request)
    except MissingData as missing:
        if outline:
            say(f"note: {missing}")
            return Dataset(request, stand_in(request["dataset"]))
        if not (request["download"] and request["dataset"].get("download")):
            raise
        from dgbench.datasets.download import download

        download(request["dataset"], data_dir(request))
        dataset = Dataset(request)
    catalog = dataset.catalog
    for line in findings.warnings(catalog):
        say(f"warning: {catalog.name}: {line}; `dgbench audit` has the details")
    if catalog.table.truncated.any():
        say(f"warning: truncated, and read as far as they go: {some(catalog.table.path[catalog.table.truncated])}")
    return remember(dataset)


def check_splits(dataset: Dataset, runs: list[Run]) -> None:
    catalog = dataset.catalog
    leaks = set()
    for kind, seed in {(run["split"], run.seed) for run in runs}:
        split = dataset.split(kind, seed)
        faults = findings.split_faults(catalog, split, sorted({name for run in runs for name in run.sources}))
        require(not faults, "\n".join(faults))
        leaks |= set(findings.across_split(catalog, split).content)
    if leaks:
        say(f"warning: {catalog.name}: leakage: {count(len(leaks), 'image')} in both parts of a split")


def expand(overrides: Sequence[str], study: str | None = None, outline: bool = False) -> Study:
    """With `outline`, a benchmark that is not on this machine is taken from its config."""
    composer = Composer(overrides, study)
    configs = composer.configs()
    requests = [make_request(composed) for composed in configs]
    require(len({request["results_dir"] for request in requests}) == 1, "a study needs one results_dir")
    opened: dict[str, tuple[Dataset, list[str]]] = {}
    for request in requests:
        if (key := str([request["dataset"], request["data_dir"]])) not in opened:
            dataset = open_dataset(request, outline)
            opened[key] = dataset, findings.warnings(dataset.catalog) if dataset.catalog.present else []
    first = configs[0].config
    check_known(first["target"], first["sources"], [dataset.catalog.domains for dataset, _ in opened.values()])

    runs: dict[str, Run] = {}
    for composed, request in zip(configs, requests, strict=True):
        dataset, warnings = opened[str([request["dataset"], request["data_dir"]])]
        words = [word for word in composed.words if word.partition("=")[0] not in (*LOCATION_KEYS, "selection")]
        command = [*(["-cn", composer.study] if composer.study else []), *words]
        row = Row(composed, request | {"command": command, "warnings": warnings}, dataset)
        config = composed.config
        cast = roles(
            config["target"], config["sources"], dataset.catalog.domains, config["selection"] == "leave-one-out"
        )
        size = len(runs) + len(cast) * len(composed.seeds) * len(composed.draws)
        require(size <= MAX_RUNS, f"this study has more than the limit of {MAX_RUNS:,} runs")
        for run in (row.run(role, seed, draw) for draw in composed.draws for seed in composed.seeds for role in cast):
            require(run.targets or not run.followup, f"{run.followup} needs a target")
            runs.setdefault(run.id, run)
    require(runs, "target and sources leave no run: they must be different domains of one dataset")

    datasets = {dataset.catalog.digest: dataset for dataset, _ in opened.values()}
    for digest, dataset in datasets.items():
        if dataset.catalog.present:
            check_splits(dataset, [run for run in runs.values() if run["dataset.digest"] == digest])
    result = list(runs.values())
    if first["keep_weights"] == "auto" and len(result) > KEEP_WEIGHTS_UP_TO:
        result = [replace(run, request=run.request | {"keep_weights": False}) for run in result]
    return Study(composer, result, datasets)
