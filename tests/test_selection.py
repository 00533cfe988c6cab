"""The rules, against DomainBed's own tables and against a plain restatement."""

import itertools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import SHARED, made_up, needs_shared

import dgbench

RULES = ("source", "leave-one-out", "oracle")


@needs_shared
def test_domainbeds_logs_give_its_tables():
    text = (SHARED / "domainbed_logs_expected.txt").read_text()
    rows = [re.findall(r"[\d.]+ \+/- [\d.]+", line) for line in text.splitlines() if line.startswith("ERM")]
    for rule, cells, average in zip(RULES, rows[::2], rows[1::2], strict=True):
        table = dgbench.table(SHARED / "domainbed_logs", selection=rule, ddof=0)
        assert [f"{row.mean:.1f} +/- {row.stderr:.1f}" for row in table.itertuples()] == cells + average
        assert table.target.tolist() == ["Caltech101", "LabelMe", "SUN09", "VOC2007", "average"]
    assert len(dgbench.load_results(SHARED / "domainbed_logs")) == 200 * 8


@needs_shared
def test_domainbeds_runs_are_labelled_kept_apart_and_left_out_if_unfinished(cli):
    shutil.copytree(SHARED / "domainbed_logs", "runs", copy_function=shutil.copyfile)
    for log in Path("runs").glob("*/results.jsonl"):
        log.parent.chmod(0o755)
        log.write_text(log.read_text().replace('"ERM"', '"MLDG"') + '{"args": {"algo')
    Path("runs").chmod(0o755)
    Path("runs/cf42c3176baf91b96bb7dd0ff3c686cc/done").unlink()
    cut_short = Path("runs/cf42c3176baf91b96bb7dd0ff3c686cc/results.jsonl")
    cut_short.write_text("\n".join(cut_short.read_text().splitlines()[:-2]))
    domains = ("Caltech101", "LabelMe", "SUN09", "VOC2007")
    made_up(0.5, domains[:1], domains=domains, dataset="vlcs", backbone="resnet50", algorithm="mldg_first_order").save()
    table = dgbench.table("runs")
    assert set(table.algorithm) == {"mldg_first_order"} and table.groupby("origin").n.max().to_dict() == {
        "DomainBed": 2,
        "dgbench": 1,
    }
    assert "left out: mldg_first_order on VOC2007" in cli("report", "runs").out
    assert dgbench.load_results("runs").run.nunique() == 40


def test_a_domainbed_run_that_diverged_is_chosen_only_before_that():
    args = {"dataset": "ColoredMNIST", "algorithm": "IRM", "test_envs": [0], "trial_seed": 0, "hparams_seed": 0}
    common = {"args": args | {"steps": None, "checkpoint_freq": None}, "hparams": {}}
    keys = [f"env{number}_{part}_acc" for number in range(2) for part in ("in", "out")]
    steps = [(0, 1.0, 0.6), (1, float("nan"), 0.9)]
    lines = [
        json.dumps(common | {"step": step, "loss": loss} | dict.fromkeys(keys, value)) for step, loss, value in steps
    ]
    Path("results.jsonl").write_text("\n".join(lines))
    Path("done").touch()
    assert dgbench.table(".")["mean"][0] == 60 and dgbench.table(".", selection="oracle").lost_seeds[0] == 1


@pytest.mark.parametrize("seed", range(30))
def test_the_rules_agree_with_a_plain_restatement(seed):
    random, names = np.random.default_rng(seed), "abc"
    held_out = [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2)]
    # Quarters add up exactly, and tie often. The reported accuracy is unique, so it shows which was chosen.
    accuracy = {(held, draw): random.integers(2, 5, (3, 3, 2)) / 4 for held in held_out for draw in range(3)}
    for (held, _), values in accuracy.items():
        if len(held) == 1:
            values[:, held[0], 0] = random.random(3)
    records = [made_up(values, [names[d] for d in held], draw=draw) for (held, draw), values in accuracy.items()]
    records = [records[index] for index in random.permutation(len(records))]

    for rule, target in itertools.product(RULES, range(3)):
        options, others = [], [d for d in range(3) if d != target]
        for draw, step in itertools.product(range(3), [2] if rule == "oracle" else range(3)):
            own = accuracy[(target,), draw][step]
            score = {
                "source": sum(own[d, 1] for d in others),
                "leave-one-out": sum(accuracy[tuple(sorted((target, d))), draw][step, d, 0] for d in others),
                "oracle": own[target, 1],
            }[rule]
            options.append((score, draw, -step, own[target, 0]))
        assert dgbench.table(records, selection=rule)["mean"][target] == pytest.approx(100 * max(options)[3])


def test_pooled_validation_weighs_by_size():
    record = made_up([[[0.1, 0], [0, 0.9], [0, 0.5]], [[0.2, 0], [0, 0.6], [0, 0.7]]])
    record.sizes[5] = 100
    assert [dgbench.select([record], rule).step[0] for rule in ("source", "pooled", "last")] == [0, 10, 10]


def test_tune_chooses_by_the_rule_and_not_by_the_target():
    records = [
        made_up([[[target, 0], [0, source], [0, source]]], lr=lr)
        for lr, source, target in ((1, 0.9, 0.6), (2, 0.8, 0.99))
    ]
    assert dgbench.table(records).variant.unique().tolist() == ["lr=1", "lr=2"]
    assert dgbench.select(records, tune="lr")[["lr", "accuracy"]].values.tolist() == [[1, 60]]
    with pytest.raises(dgbench.UserError, match="unknown key"):
        dgbench.table(records, tune="rl")
