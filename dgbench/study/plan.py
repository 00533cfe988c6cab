"""What a study will take, before anything is launched."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from dgbench import store
from dgbench.errors import describe
from dgbench.files import human_size
from dgbench.hashing import digest
from dgbench.pipeline.cache import entry_bytes, image_shelf
from dgbench.progress import bar, count, human_time, say
from dgbench.run import Run
from dgbench.study.expand import Study, expand
from dgbench.study.local import crews
from dgbench.study.preflight import preflight
from dgbench.study.probe import Pace, probe
from dgbench.study.seeds import Rounds
from dgbench.training.hardware import choose_device, describe_machine
from dgbench.training.setup import feature_views

LONG = 100_000 * 224**2  # pixels trained on; a study past this is worth a probe
RECORD_BYTES = 300_000  # with the predictions for a few thousand images
RUN_OVERHEAD = 0.03  # seconds
CACHING = 0.002  # seconds per image


@dataclass
class Plan:
    runs: int
    to_do: int
    seconds: float = 0.0  # one run at a time
    results_bytes: int = 0
    cache_bytes: int = 0
    hardware: str = ""
    at_once: int = 1
    followups: int = 0  # adaptations and attacks; the time covers only their source models
    # Under seed=auto, the rest is of the rounds so far, and these are of all that is left.
    expected: "Plan | None" = None
    greatest: "Plan | None" = None

    def __str__(self) -> str:
        lines = [f"{count(self.runs, 'run')}: {self.runs - self.to_do:,} done, {self.to_do:,} to do"]
        if self.hardware:
            followups = f", plus {count(self.followups, 'adaptation or attack run')}" if self.followups else ""
            lines.append(f"Time: about {human_time(self.seconds)} on {self.hardware}, one run at a time{followups}")
            if self.at_once > 1:
                lines.append(f"This machine takes up to {self.at_once} runs at a time")
            lines.append(
                f"Disk: {human_size(self.results_bytes)} of results, {human_size(self.cache_bytes)} of new caches"
            )
        for name, plan in {"Expected": self.expected, "Greatest": self.greatest}.items():
            if plan:
                cost = f"{count(plan.to_do, 'run')}, {human_time(plan.seconds)}, {human_size(plan.results_bytes)}"
                lines.append(f"{name} cost with all rounds of seeds: {cost}")
        return "\n".join(lines)


def plan_study(*overrides: str, study: str | None = None, config_dir: str | Path | None = None) -> Plan:
    """Count and time what `dgbench [-cn STUDY] OVERRIDES...` would run."""
    expanded = expand(overrides, study, outline=True, config_dir=config_dir)
    rounds = Rounds(expanded) if expanded.composer.sequential else None
    to_do: list[Run] = []
    for _ in rounds or [expanded.runs]:  # up to the first that is unfinished
        if to_do := expanded.to_do():
            break
    at_once = max((crew.workers for crew in crews(to_do, preflight(to_do, blank=True))), default=1)
    paces: dict[str, Pace] = {}
    plan = replace(estimate(expanded, to_do, paces), at_once=max(1, at_once))
    if rounds and to_do:
        plan.expected, plan.greatest = (
            estimate(expanded, to_do + rounds.further(flag), paces) for flag in (False, True)
        )
    return plan


def _kind(run: Run) -> str:
    """Runs of one kind train an image in the same time."""
    training = run.training
    model = [run.algorithm.name, run.backbone.name, training.frozen and run.backbone.options, training.freeze_bn]
    trained = [training.tune, training.frozen_stages, training.precision]
    return digest([model, trained, run.image_size, run.settings["augment"], run.settings["batch_size"]])


def estimate(study: Study, to_do: list[Run], paces: dict[str, Pace]) -> Plan:
    """`paces` gains those that it lacks."""
    plan = Plan(len(study.runs), len(to_do), followups=sum(bool(run.followup) for run in to_do))
    if not to_do:
        return plan
    device = choose_device(to_do[0].request.device)
    plan.hardware = f"this machine's {device.type.upper()} ({describe_machine(device)['hardware']})"
    sources = {run.source_run.id: run.source_run for run in to_do if run.followup}
    training = [run for run in to_do if not run.followup] + [
        run for run in sources.values() if not store.find(run).finished
    ]
    first = {_kind(run): run for run in reversed(training)}
    paces |= {kind: probe(run) for kind, run in bar(first.items(), "timing") if kind not in paces}
    for run in training:
        pace = paces[_kind(run)]
        plan.seconds += RUN_OVERHEAD + _training_seconds(study, run, pace) * (1 - store.find(run).progress % 1)
        plan.results_bytes += RECORD_BYTES + (pace.weights if run.request.keep_weights or run.id in sources else 0)
    caches = {}  # by shelf and data: the entries that it lacks, with the seconds and bytes of each
    for run in {(run.data_digest, _kind(run)): run for run in training}.values():
        dataset, size, pace = study.datasets[run.data_digest], run.image_size, paces[_kind(run)]
        catalog, views = dataset.catalog, feature_views(run, dataset, device)
        shelves = {view: views.shelf(view) for view in ("plain", *pace.views) if run.training.frozen}
        shelves |= {} if "image" in catalog.table else {"": image_shelf(size, dataset.cache_dir, run.resize)}
        for view, shelf in shelves.items():
            lacking = len(catalog.table)
            if catalog.present:
                lacking = int((shelf.places(views.keys(view or "plain")).pack < 0).sum())
            each = (pace.extracted, pace.feature_bytes) if view else (CACHING, entry_bytes(size))
            caches[shelf.folder, run.data_digest] = lacking, *each
    for lacking, seconds, size in caches.values():
        plan.seconds, plan.cache_bytes = plan.seconds + lacking * seconds, plan.cache_bytes + lacking * size
    return plan


def _training_seconds(study: Study, run: Run, pace: Pace) -> float:
    rows = study.datasets[run.data_digest].catalog.rows
    validation = (
        sum(len(rows[name]) for name in run.validation_sites) or sum(len(rows[name]) for name in run.sources) / 5
    )
    training = run.training
    steps, evaluations = (training.steps, training.evaluations) if pace.views else (0, 1)
    scored = evaluations * (validation + sum(len(rows[name]) for name in run.tested))
    scored += steps // run.values.get("averaging.interval", math.inf) * validation
    images = (
        min(len(rows[name]) for name in run.sources) * len(run.sources) if training.full_batch else run.images_per_step
    )
    return steps * images * pace.trained + scored * pace.scored


def announce(study: Study, runs: int, to_do: list[Run], estimated: bool) -> None:
    """Print the study's size and, if `estimated`, a long one's cost."""
    tuned = [run for run in to_do if not run.training.frozen]
    pixels = sum(run.training.steps * run.images_per_step * run.image_size**2 for run in tuned)
    # On a GPU, a lone run's own bar tells its time about as soon as a probe would.
    if pixels < LONG or not estimated or (len(to_do) == 1 and choose_device(to_do[0].request.device).type == "cuda"):
        say(str(Plan(runs, len(to_do))))
        return
    try:
        say(str(replace(estimate(study, to_do, {}), runs=runs)))
    except Exception as error:  # the runs that share this fault will record it
        say(f"{Plan(runs, len(to_do))}\nNo estimate, since the probe failed: {describe(error)}")
    if choose_device(to_do[0].request.device).type == "cpu" and tuned[0].image_size > 64:
        say("On a CPU, protocol=frozen gives a table in minutes, from cached features; protocol=fast trains briefly.")
