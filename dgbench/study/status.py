"""How far a folder's runs have come."""

from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

from dgbench import store
from dgbench.errors import UserError, require
from dgbench.progress import count, human_time, say
from dgbench.selection import kept
from dgbench.study.queue import queued

STATES = ("done", "diverged", "running", "queued", "interrupted", "failed", "pending")


def outcome_line(record: store.Record) -> str:
    if record.state != "done":
        return ": ".join(filter(None, [str(record.run), record.state, record.cause]))
    choice = None if record.run.followup else kept(record)
    place = "validation" if record.run.validation_sites else "source validation"
    place = place if record.run.training.final_step is None else "a fifth of its training images"
    validation = f", {place} {choice.score:.1%} at step {choice.step}" if choice else ""
    return f"{record.run}: {human_time(record.seconds)}{validation}"


def seconds_left(records: list[store.Record]) -> float | None:
    """Each unfinished run at the pace of the most similar runs that have made progress."""

    def kinds(record: store.Record) -> list[tuple]:
        run = record.run
        kind = (run.backbone.name, run.protocol, run.dataset, run.followup and run.followup.name, run.method)
        return [kind[:length] for length in range(len(kind), 1, -1)]

    def work(record: store.Record) -> int:
        return record.run.training.steps * record.run.images_per_step

    paces = defaultdict(list)
    for record in records:
        for kind in kinds(record) if record.progress else ():
            paces[kind].append(record.seconds / (record.progress * work(record)))
    means = {kind: fmean(values) for kind, values in paces.items()}
    total = 0.0
    for record in (record for record in records if not record.finished):
        pace = next((means[kind] for kind in kinds(record) if kind in means), None)
        if pace is None:
            return None
        total += pace * work(record) * (1 - record.progress)
    return total


def live_states(records: list[store.Record]) -> list[str]:
    waiting = {id for place in {record.folder.parent for record in records} for id in queued(place)}
    states = ((record.live_state(), record.folder.name in waiting) for record in records)
    return ["queued" if waits and state in ("pending", "interrupted") else state for state, waits in states]


@store.gc_paused()
def status(folder: Path) -> str:
    records = store.read_all(folder)
    require(records, f"no runs in {folder}")
    try:
        states = live_states(records)
    except UserError as error:
        say(f"warning: {error}")
        states = [record.live_state() for record in records]
    counts = Counter(states)
    lines = [
        f"{count(len(records), 'run')}: " + ", ".join(f"{counts[state]:,} {state}" for state in STATES if counts[state])
    ]
    causes = defaultdict(list)
    for record, state in zip(records, states, strict=True):
        if state in ("running", "interrupted"):
            lines.append(f"  {state} at {record.progress:.0%}: {record.run}")
        elif state in ("failed", "diverged"):
            causes[state, record.cause].append(record)
    for (state, cause), group in causes.items():
        lines += [f"  {state}: {cause}", *(f"    {record.run} ({record.folder})" for record in group[:5])]
        if len(group) > 5:
            lines.append(f"    and {len(group) - 5} more")
    if not all(record.finished for record in records):
        left, parallel = seconds_left(records), max(1, counts["running"])
        if left is None:
            lines.append("Time remaining: unknown until a similar run has made progress")
        else:
            lines.append(f"Time remaining: about {human_time(left / parallel)}, at {count(parallel, 'run')} at a time")
        if not counts["running"] and not counts["queued"]:
            lines.append("Nothing is running or queued. Repeat the study's command to go on.")
    return "\n".join(lines)
