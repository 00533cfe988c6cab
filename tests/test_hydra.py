"""Hydra as its users know it."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import hydra
import pytest
import yaml
from support import PLAIN, SHORT, in_new_process, one_run, write_files, write_method

import dgbench
from dgbench.config.loader import VERSION_BASE
from dgbench.study.expand import expand


@pytest.mark.parametrize("flags", [[], ["--resolve"]])
@pytest.mark.parametrize("draw", [0, 3])
def test_cfg_prints_what_will_run(flags, draw, cli):
    words = ("algorithm=irm", "steps=50", "seed=5", "target=rot0", f"draw={draw}")
    shown, run = yaml.safe_load(cli(*words, "--cfg", "job", *flags).out), one_run(*words)
    assert (shown["seed"], shown["eval_every"], shown["lr"]) == (5, 5, run.training.lr)
    assert run.algorithm.options.items() <= shown["algorithm"].items()
    assert draw or run.algorithm.options == {"penalty_weight": 1, "anneal_steps": 5}


def test_hydras_other_flags(cli):
    assert "dgbench 0." in cli("--version").out
    assert (
        yaml.safe_load(cli("hydra/launcher=slurm", "--cfg", "hydra", "--resolve", "-p", "hydra.launcher").out)["name"]
        == "dgbench"
    )


@pytest.mark.slow
def test_info_and_completion():
    """Hydra answers these itself, and takes over the process's logging."""
    assert "algorithm/irm" in in_new_process("algorithm=irm", "--info").stdout
    assert "complete -o" in in_new_process("-sc", "install=bash").stdout
    answer = in_new_process("-sc", "query=bash", env=os.environ | {"COMP_LINE": "dgbench algorithm=ml"})
    assert answer.stdout.split() == ["algorithm=mldg", "algorithm=mldg_first_order"]


@pytest.mark.slow
def test_an_interpolation_sees_the_runs_own_values(cli):
    def values(*words):
        return [
            (run, run.algorithm.options["weight"]) for run in expand(["algorithm=follows", "target=rot0", *words]).runs
        ]

    write_method("follows", PLAIN)
    runs = values("algorithm.weight=${lr}", "draw=0,1,2")
    assert len({weight for _, weight in runs}) == 3 and all(weight == run.training.lr for run, weight in runs)
    assert [weight for _, weight in values("algorithm.weight=${seed}", "seed=4,7")] == [4, 7]
    assert [weight for _, weight in values("algorithm.weight=${eval_every}", "steps=50")] == [5]
    assert [weight for _, weight in values("algorithm.weight=${target}", "target=rot0,rot20")] == ["rot0", "rot20"]
    assert [weight for _, weight in values("algorithm.weight=${hydra:job.name}")] == ["dgbench"]
    assert all(
        run.training.head_lr == weight == run.training.lr
        for run, weight in values("head_lr=${lr}", "algorithm.weight=${head_lr}", "draw=1")
    )
    assert "differs among runs" in cli("results_dir=runs${seed}", fails=True).err
    records = dgbench.run_study(*SHORT, "algorithm=follows", "algorithm.weight=${seed}", "seed=1,2")
    assert dgbench.table(records).n.tolist() == [2, 2]


EXPERIMENT = """
# @package _global_
defaults:
  - override /algorithm: vrex
lr: 0.123
eval_every: 7
hydra: {sweeper: {params: {seed: "3,4"}}}
"""


@pytest.mark.slow
@pytest.mark.parametrize("how", ["here", "--config-dir", "searchpath", "study"])
def test_an_experiment_from_any_place(how, tmp_path, cli):
    write_files({f"{'conf' if how == 'here' else 'far'}/experiment/mine.yaml": EXPERIMENT.lstrip()})
    write_files({"sweeps/wide.yaml": f"defaults: [config, _self_]\nhydra: {{searchpath: ['file://{tmp_path}/far']}}"})
    words = {
        "--config-dir": ["--config-dir", "far"],
        "searchpath": [f"hydra.searchpath=[file://{tmp_path}/far]"],
        "study": ["-cn", "wide"],
    }.get(how, [])
    cli(*words, "+experiment=mine", "target=rot0", "steps=2", "draw=1")
    chosen = dgbench.select()
    assert chosen[["algorithm", "seed", "lr"]].values.tolist() == [["vrex", 3, 0.123], ["vrex", 4, 0.123]]
    assert "1 done, 0 to do" in cli(*shlex.split(chosen.command[0])[1:]).err


def test_a_method_from_another_config_dir_exports(cli):
    write_method("far_method", PLAIN)
    Path("conf").rename("far")
    cli("-cd", "far", "algorithm=far_method", *SHORT)
    assert "--config-dir" in cli("export", fails=True).err
    cli("export", "-cd", "far")


CALLBACK = """
from hydra.experimental.callback import Callback

class Log(Callback):
    def __init__(self, file):
        self.file = file
    def write(self, *words):
        print(*words, file=open(self.file, "a"))
    def on_run_start(self, config, **_):
        self.write("run")
    def on_multirun_start(self, config, **_):
        self.write("multirun")
    def on_multirun_end(self, config, **_):
        self.write("end")
    def on_job_start(self, config, **_):
        self.write("job", config.seed, config.algorithm.name, config.lr)
    def on_job_end(self, config, job_return, **_):
        self.write(job_return.status.name, job_return.return_value.state)
"""


def test_callbacks_are_called(cli):
    write_files({"hooks.py": CALLBACK})
    words = (*SHORT, "+hydra.callbacks.log={_target_:hooks.Log,file:calls}")
    cli(*words, "seed=1,2")
    cli(*words, "seed=1")
    done = ["COMPLETED done"]
    assert Path("calls").read_text().splitlines() == [
        "multirun",
        "job 1 erm 0.003",
        *done,
        "job 2 erm 0.003",
        *done,
        "end",
        "run",
    ]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("hydra.run.dir=x", "results_dir"),
        ("hydra.sweep.dir=x", "results_dir"),
        ("hydra.job.chdir=true", "hydra.job.chdir"),
        ("+hydra.job.env_set.A=1", "hydra.job.env_set"),
        ("+hydra.callbacks.log._target_=no.Such", "no.Such"),
    ],
)
def test_what_would_be_ignored_is_refused(word, message, cli):
    assert message in cli(*SHORT, word, fails=True).err and not Path("results").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "defaults: [config, _self_]"),
        ("steps: 3", "defaults: [config, _self_]"),
        ("algorithm: coral", "defaults: [config, _self_]"),
        ("defaults: [config, _self_]\nalgorithm: coral", "hydra: {sweeper: {params: {algorithm: coral}}}"),
        ("defaults: [config, _self_]\naugment: {ordinary: {_target_: my.Augment}}", "takes no _target_"),
        ("defaults: [config, _self_]\naugment: {_target_: my.Augment}", "takes no _target_"),
        ("defaults: [config, _self_]\nhydra: {run: {dir: here}}", "results_dir"),
        ("- a list", "must be a DictConfig"),
    ],
)
def test_a_wrong_study_file_gets_one_line(text, message, cli):
    write_files({"sweeps/mine.yaml": text})
    (line,) = cli("-cn", "mine", fails=True).err.splitlines()
    assert message in line


def test_a_program_may_use_hydra_itself(tmp_path):
    write_files({"theirs/app.yaml": "size: 3"})
    with hydra.initialize_config_dir(str(tmp_path / "theirs"), **VERSION_BASE):
        assert one_run(*SHORT).training.steps == 6
        assert hydra.compose("app") == {"size": 3}


@pytest.mark.slow
def test_mypy_catches_a_misspelt_key():
    write_files({"typo.py": "from dgbench.run import Run\n\ndef rate(run: Run) -> float:\n    return run.training.lrr"})
    root = Path(dgbench.__file__).parent.parent
    command = [sys.executable, "-m", "mypy", Path("typo.py").absolute()]
    assert (
        '"Training" has no attribute "lrr"' in subprocess.run(command, cwd=root, capture_output=True, text=True).stdout
    )
