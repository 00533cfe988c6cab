"""seed=auto."""

from pathlib import Path

import numpy as np
import pytest
from support import SHORT, made_up, one_line

import dgbench
from dgbench import store
from dgbench.study import local

GAPS = {"erm": 0, "irm": 8, "vrex": 0, "groupdro": 0.5}
NOISE = {"erm": 0.1, "irm": 0.5, "vrex": 0.6, "groupdro": 6}
WORDS = ("algorithm=irm,vrex,groupdro", "seed=auto", "max_seeds=30", "target=rot0", "steps=2", "workers=1")


@pytest.fixture
def trained(monkeypatch):
    """In place of training, each run gets a seeded score. Lists the runs as they happen."""
    done = []

    def execute(run):
        if len(done) == 40 and not Path("resumed").exists():
            raise KeyboardInterrupt
        noise = np.random.default_rng([run.seed, list(GAPS).index(run.method)]).normal(0, NOISE[run.method])
        record = made_up((70 + GAPS[run.method] + noise) / 100, ["rot0"], domains=run.domains)
        record.run, record.folder = run, run.folder
        record.save()
        done.append(run)
        return record

    monkeypatch.setattr(local, "execute", execute)
    return done


@pytest.mark.slow
def test_decided_methods_stop_and_the_rest_go_on_after_an_interruption(trained, cli):
    plan = dgbench.plan_study(*WORDS)
    assert plan.to_do == 24 < plan.expected.to_do <= plan.greatest.to_do == 120 and "Greatest cost" in str(plan)
    cli(*WORDS, fails=True)
    Path("resumed").touch()
    printed = cli(*WORDS).out
    assert len({run.id for run in trained}) == len(trained)
    table = dgbench.table(name="comparison").set_index("algorithm")
    assert table.verdict.to_dict() == {"groupdro": "undecided", "irm": "better", "vrex": "equivalent"}
    assert table.n["irm"] == 6 < table.n["vrex"] < table.n["groupdro"] == 30 and table.sequential.all()
    sentence = "Against ERM, irm is better; vrex is within 1 point of it; groupdro is undecided; this covers"
    assert sentence in one_line(printed) and printed.strip() == cli("report").out.strip()
    assert dgbench.plan_study(*WORDS).to_do == 0
    assert dgbench.table(name="comparison", margin=0.1).set_index("algorithm").verdict["vrex"] == "undecided"


def test_it_needs_something_to_compare(cli):
    assert "needs a method to compare" in cli("seed=auto", fails=True).err
    assert "needs a method to compare" in cli("seed=auto", "algorithm=irm", "target=none", fails=True).err


@pytest.mark.slow
def test_with_draws_each_seed_chooses_among_all_of_them():
    records = dgbench.run_study(*SHORT, "steps=2", "algorithm=vrex", "seed=auto", "max_seeds=6", "draw=0,1")
    assert len(records) == len(list(store.read_all(Path("results")))) == 24
    assert set(dgbench.table(records).draws) == {2} and dgbench.table(records, "comparison").sequential.item()
