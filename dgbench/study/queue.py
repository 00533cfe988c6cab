"""Which runs a cluster has been given. Each launch leaves a note of its tasks under the results folder."""

from pathlib import Path

import orjson

from dgbench.errors import UserError
from dgbench.files import write_json
from dgbench.launchers import slurm

LAUNCHES, NOTE = ".launches", "tasks.json"


def note(launch: Path, runs_by_task: dict[str, list[str]]) -> None:
    scripts = {task.script for task in (slurm.tasks(runs_by_task) or {}).values()}
    write_json(launch / NOTE, {"scripts": list(scripts), "runs": runs_by_task})


def queued(results_dir: Path) -> dict[str, str]:
    """By run id: the task that will carry the run out, or is doing so."""
    notes = [orjson.loads(path.read_bytes()) for path in results_dir.glob(f"{LAUNCHES}/*/{NOTE}")]
    known = slurm.tasks({id for noted in notes for id in noted["runs"]})
    if known is None:
        raise UserError("SLURM does not answer, so it is not known which runs wait in its queue")
    return {
        run: id
        for noted in notes
        for id, runs in noted["runs"].items()
        if id in known and known[id].state not in slurm.ENDED and known[id].script in noted["scripts"]
        for run in runs
    }
