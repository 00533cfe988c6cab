"""Metrics, validation and test sites, many sites, and data that grows."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics
from support import (
    TINY,
    fold_of,
    folder,
    make_tree,
    noise,
    one_line,
    one_run,
    picture,
    same_weights,
    save,
    weights_of,
    write_manifest,
)

import dgbench
from dgbench.metrics import Outcome
from dgbench.pipeline import cache, features
from dgbench.reporting.sites import group_interval
from dgbench.selection import kept
from dgbench.study.expand import expand
from dgbench.training.setup import Setup

CLASSES = ("cat", "dog", "eel")
BY_SCIKIT = {
    "accuracy": lambda f: metrics.accuracy_score(f.label, f.predicted),
    "balanced_accuracy": lambda f: metrics.balanced_accuracy_score(f.label, f.predicted),
    "macro_f1": lambda f: metrics.f1_score(f.label, f.predicted, average="macro"),
    "worst_class": lambda f: metrics.recall_score(f.label, f.predicted, average=None).min(),
    "auroc": lambda f: metrics.roc_auc_score(f.label, f.filter(like="p_"), multi_class="ovr"),
}


@pytest.mark.parametrize("chooser", ["accuracy", "auroc"])
def test_each_metric_is_scikit_learns_on_the_stored_predictions(chooser, cli):
    make_tree("own", classes=CLASSES, images=12)
    (record,) = dgbench.run_study(*folder(), "target=a", "lr=0.003", "steps=8", "eval_every=1", f"metric={chooser}")
    images = dgbench.load_predictions(probabilities=True)
    tested = images.query("domain == 'a' and split == 'in'")
    for name, function in BY_SCIKIT.items():
        assert dgbench.table(metric=name)["mean"][0] == pytest.approx(100 * function(tested)), name
    parts = images.query("domain != 'a'").groupby("domain")
    if chooser == "auroc" and (parts.label.nunique() == 3).all():
        assert kept(record).score == pytest.approx(np.mean([BY_SCIKIT["auroc"](part) for _, part in parts]))
    assert f"at the steps that {chooser} chose" in one_line(cli("report", "--metric", "macro_f1").out)


def test_the_metric_chooses_the_step():
    make_tree("own", images=12)
    (record,) = dgbench.run_study(*folder(), "target=a", "metric=macro_f1")
    for step in range(len(record.steps)):
        record.scores = [[float(index == step)] * len(record.parts) for index in range(len(record.steps))]
        assert kept(record).evaluation == step


def test_a_site_with_one_class_says_why_it_has_no_auroc(cli):
    shutil.rmtree(make_tree("own", images=12) / "c/dog")
    text = one_line(cli(*folder(), "metric=auroc").out)
    assert "have one class, so the metric has no value: erm on c" in text and "covers 2 of the 3" in text
    assert dgbench.table()["mean"].isna().tolist() == [False, False, True, False]


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_an_interval_resamples_groups(metric):
    """Twenty patients, who are each all right or all wrong, are twenty observations."""
    groups = np.arange(400) // 20
    true, right = np.arange(400) % 2, groups % 2 == 0
    by_group, by_image = (
        np.ptp(group_interval(Outcome(true, np.where(right, true, 1 - true), None, units), metric))
        for units in (groups, np.arange(400))
    )
    assert by_group == pytest.approx(2 * 196 * (0.25 / 20) ** 0.5, rel=0.2) and by_image < by_group / 3


@pytest.mark.parametrize("extra", [["validation=b"], ["protocol=frozen"], ["algorithm=swad", "metric=macro_f1"]])
def test_the_test_site_changes_no_weight_and_no_choice(extra):
    tree = make_tree("own", domains="abcde", images=8)
    words = (*folder(), "test=c", "target=a,d", "steps=6", *extra)
    before = dgbench.run_study(*words)
    shutil.rmtree(tree / "c")
    for number in range(10):  # ant sorts first, and no other site has it
        save(noise(np.random.default_rng(number), 9, 30), tree / f"c/{('ant', 'cat')[number % 2]}/{number}.png")
    shutil.copy(tree / "e/dog/000.png", tree / "c/cat/copy.png")
    after = dgbench.run_study(*words)
    for old, new in zip(before, after, strict=True):
        assert new.run.id != old.run.id and "c" not in new.run.sources and kept(new).step == kept(old).step
        assert same_weights(weights_of(new), weights_of(old)) and kept(new).tested("c") <= 0.5
    table = dgbench.table(after).set_index("target")["mean"]
    assert table["average"] == pytest.approx(table[["a", "d"]].mean())
    assert table["c"] == pytest.approx(100 * np.mean([kept(record).tested("c") for record in after]))


def test_validation_sites_select_and_never_train(cli):
    make_tree("own", domains="abcde")
    runs = expand([*folder(), "validation=[b,C]", "test=e"]).runs
    assert [(run.sources, run.targets) for run in runs] == [(["d"], ["a"]), (["a"], ["d"])]
    fold = fold_of(runs[0])
    assert [{name: len(rows) for name, rows in part.items()} for part in (fold.training, fold.validation)] == [
        {"d": 12},
        {"b": 12, "c": 12},
    ]
    assert "selection on b, c" in cli(*folder(), "validation=b,c", "test=e", "target=none").out
    assert "1 run: 1 done" in cli(*shlex.split(dgbench.select().command[0])[1:]).err
    assert "two roles" in cli(*folder(), "target=e", "test=e", fails=True).err
    assert "unknown test site 'x'" in cli(*folder(), "test=x", fails=True).err


@pytest.mark.parametrize("seed", range(3))
def test_no_patient_is_in_two_roles(seed):
    random = np.random.default_rng(seed)
    rows = [(save(noise(random), f"{n}.png"), "abcde"[n % 5], n % 2, random.integers(60)) for n in range(300)]
    run = one_run(*write_manifest(rows), *TINY, "target=a", "validation=b", "test=c", f"seed={seed}")
    fold, groups = fold_of(run), Setup(run).dataset.catalog.groups
    learnt, chosen = (set(groups[np.concatenate(list(part.values()))]) for part in (fold.training, fold.validation))
    tested = set(groups[np.concatenate([rows for rows, _ in fold.tested.values()])])
    assert learnt and chosen and not learnt & chosen and not tested & (learnt | chosen)


@pytest.fixture
def many():
    random = np.random.default_rng(0)
    sizes = {f"site{n:02}": 2 if n % 4 == 0 else 10 for n in range(30)}
    rows = [(save(noise(random, 8, 8), f"{site}/{n}.png"), site, n % 2) for site in sizes for n in range(sizes[site])]
    return *write_manifest(rows, "path,domain,label"), *TINY


@pytest.mark.slow
def test_many_sites_take_few_folds_short_steps_and_a_short_report(many, cli):
    output = cli(*many, "algorithm=erm,groupdro", "seed=0,1")
    assert "30 domains are held out in 5 folds" in output.err and "20 runs" in output.err
    assert len(output.out.splitlines()) < 40 and "Worst sites" in output.out
    assert dgbench.table().query("algorithm == 'erm'").target.nunique() == 31
    assert len(dgbench.table(name="sites")) == 60 and len(expand([*many, "target=each"]).runs) == 30
    setup = Setup(expand(many).runs[0])
    batches = [setup.sampler.batch(step) for step in range(40)]
    assert {batch.y.shape for batch in batches} == {(8, 4)} and len(setup.fold.validation) < 24
    assert {int(number) for batch in batches for number in batch.domain} == set(range(24))  # the tiny sites too
    sites = setup.dataset.catalog.table.domain.to_numpy()[batches[0].index]
    assert (sites == np.array(setup.run.sources)[batches[0].domain, None]).all()
    assert Setup(expand([*many, "domains_per_step=all"]).runs[0]).sampler.batch(0).y.shape == (24, 4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mldg", "mldg_first_order", "dann", "fishr", "mtl", "trm", "adrmx"])
def test_a_method_with_state_for_each_domain_trains_on_some_at_a_time(name):
    (record,) = dgbench.run_study(f"algorithm={name}", "target=none", "domains_per_step=2", "steps=6", "batch_size=4")
    assert record.state == "done"


def test_new_images_cost_only_themselves_and_give_the_cold_result(monkeypatch, cli):
    tree, words = make_tree("own"), (*folder(), "protocol=frozen", "algorithm=ocr", "target=a")
    dgbench.run_study(*words)
    picture(99).save(tree / "b/cat/0.png")
    make_tree("own", domains="_bcd", images=1)
    shutil.rmtree(tree / "_")
    decoded, embedded, decode, run = [], [], cache.decode, features.at_fixed_size
    with monkeypatch.context() as patch:
        patch.setattr(cache, "decode", lambda *file: decoded.append(1) or decode(*file))
        patch.setattr(features, "at_fixed_size", lambda net, x, size: embedded.append(len(x)) or run(net, x, size))
        (grown,) = dgbench.run_study(*words)
    assert len(decoded) == 3 and embedded == [3, 3, 3]
    assert dgbench.run_study(*words, "cache_dir=cold", "results_dir=other")[0].loss == grown.loss
    assert set(dgbench.table().query("target == 'a'").n) == {1} and cli("report").out.count("ocr (data=") >= 2


def test_one_command_removes_the_unused_caches(cli):
    make_tree("own"), make_tree("gone", classes=("x", "y", "z"))
    for name in ("own", "gone"):
        cli(*folder(name), "target=a", "protocol=frozen")
    shutil.rmtree("gone")
    Path("cache/images/mine.bin").write_text("not dgbench's")
    files = set(Path("cache").rglob("*"))
    assert cli("cache").out.count("its data is gone") == 3 and set(Path("cache").rglob("*")) == files
    cli("cache", "--clean")
    assert len(list(Path("cache").glob("images/*/*.bin"))) == 1 and Path("cache/images/mine.bin").exists()
    again = cli(*folder(), "target=a", "protocol=frozen", "seed=1").err
    assert "Caching" not in again and "Computing" not in again
    cli("cache", "--clean", "--days", "0")
    assert not list(Path("cache").glob("features/*/*.npz"))
