import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import softmax
from scipy.stats import entropy
from support import folder, make_tree, one_run, same_weights

import dgbench
from dgbench.adaptation.base import Target
from dgbench.adaptation.shot import information_loss, pseudo_labels
from dgbench.selection import kept
from dgbench.study.followup import adapted_score, make_method
from dgbench.training.setup import Setup
from dgbench.training.state import snapshot
from dgbench.training.update import train_step

LEARNERS = {
    "joint": "adapt.steps=3",
    "dann": "adapt.steps=3",
    "shot": "adapt.steps=3",
    "tent": "adapt.batch_size=4",
    "cotta": "adapt.batch_size=4",
}
SOURCE = ("target=rot60", "steps=60", "eval_every=30")


def adapted(name, *words, path="own"):
    run = one_run(*folder(path), "target=a", f"adapt={name}", LEARNERS[name], "lr=0.01", "whole_target=true", *words)
    setup = Setup(run)
    torch.manual_seed(0)
    adapted_score(setup, setup.fold.scored["a", "in"])
    return snapshot(setup.algorithm), setup.labels[setup.fold.scored["a", "in"]]


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.slow
def test_the_targets_labels_change_no_adapted_weight(name):
    make_tree("own")
    tree = make_tree("relabelled")
    for number in range(4):
        (tree / f"a/dog/{number:03}.png").rename(tree / f"a/cat/moved{number}.png")
    (weights, labels), (other, other_labels) = (
        adapted(name, "adapt.ocr=0.5", path=path) for path in ("own", "relabelled")
    )
    assert same_weights(weights, other) and labels.sum() != other_labels.sum()


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNERS)
def test_ocr_at_weight_zero_is_the_host_method(name):
    make_tree("own")
    host, vanishing, with_ocr = (adapted(name, f"adapt.ocr={weight}")[0] for weight in (0, 1e-30, 0.5))
    torch.testing.assert_close(
        vanishing, host, atol=1e-6, rtol=0
    )  # here the term is computed, and must disturb nothing
    assert max((with_ocr[key] - host[key]).abs().max() for key in host) > 1e-4


@pytest.mark.parametrize(
    ("name", "changes"), [("shot", lambda key: key.startswith("backbone")), ("tent", lambda key: ".1." in key)]
)
def test_a_method_changes_only_its_own_weights(name, changes):
    make_tree("own")
    before = dict(Setup(one_run(*folder(), "target=a")).algorithm.named_parameters())
    after = adapted(name)[0]
    assert all(torch.equal(after[key], weight) != changes(key) for key, weight in before.items())


def test_a_batch_is_scored_before_it_is_learned_from():
    def logits(name):
        setup = Setup(one_run("target=rot0", f"adapt={name}"))
        target = Target(setup.views, np.arange(128), np.random.default_rng(0), np.random.default_rng(1))
        return make_method(setup.run, setup.algorithm).logits(target, setup.sampler)

    statistics, tent = logits("bn"), logits("tent")
    assert torch.allclose(tent[:64], statistics[:64], atol=1e-6) and not torch.allclose(
        tent[64:], statistics[64:], atol=1e-4
    )


def test_cottas_teacher_and_restoration():
    def heads(restore):
        setup = Setup(one_run("target=rot0", "adapt=cotta", "adapt.decay=0.75", f"adapt.restore={restore}"))
        cotta = make_method(setup.run, setup.algorithm)
        cotta.predict(Target(setup.views, np.arange(64), np.random.default_rng(0), None), np.arange(64), 0)
        return [model.head.weight for model in (cotta.source, cotta.teacher, cotta.model)]

    (source, teacher, student), restored = heads(0), heads(0.3)[2]
    torch.testing.assert_close(teacher, 0.75 * source + 0.25 * student)
    assert ((restored == source) | (restored == student)).all()
    assert (restored == source)[student != source].float().mean().item() == pytest.approx(0.3, abs=0.04)


def test_shots_terms():
    random = np.random.default_rng(0)
    z, logits = random.normal(size=(60, 5)), random.normal(size=(60, 4))
    p, points = softmax(logits, 1), np.hstack([z, np.ones((60, 1))])
    assert information_loss(torch.tensor(logits)).item() == pytest.approx(
        entropy(p, axis=1).mean() - entropy(p.mean(0))
    )
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    first = cdist(points, [np.average(points, 0, p[:, c]) for c in range(4)], "cosine").argmin(1)
    second = cdist(points, [points[first == c].mean(0) for c in range(4)], "cosine").argmin(1)
    assert pseudo_labels(torch.tensor(z), torch.tensor(logits)).tolist() == second.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fgsm", "bim", "pgd"])
def test_attacks_stay_in_bounds_and_agree_with_foolbox(name):
    with warnings.catch_warnings(action="ignore"):
        import foolbox
    setup = Setup(one_run("target=rot0", f"attack={name}", "attack.epsilon=12"))
    for step in range(40):
        train_step(setup.algorithm, setup.sampler.batch(step))
    rows, attack = setup.fold.scored["rot20", "out"], make_method(setup.run, setup.algorithm.double())
    x, y = setup.views.plain(rows).double().contiguous(), torch.from_numpy(setup.labels[rows])
    ours = attack.perturb(x, y)
    assert 11.99 / 255 < (ours - x).abs().max() <= 12.0001 / 255 and ours.min() >= 0 and ours.max() <= 1
    options = {} if name == "fgsm" else {"steps": 10, "rel_stepsize": 0.25}
    peer = {
        "fgsm": foolbox.attacks.FGSM,
        "bim": foolbox.attacks.LinfBasicIterativeAttack,
        "pgd": foolbox.attacks.LinfPGD,
    }[name]
    theirs = peer(**options)(foolbox.PyTorchModel(setup.algorithm, (0, 1), device="cpu"), x, y, epsilons=12 / 255)[1]
    clean, under_ours, under_theirs = (
        (setup.algorithm(v).argmax(1) == y).float().mean().item() for v in (x, ours, theirs)
    )
    assert under_ours < clean - 0.1 and under_ours == pytest.approx(under_theirs, abs=0.04)
    if name != "pgd":  # its start is random
        torch.testing.assert_close(ours, theirs)


@pytest.mark.slow
def test_the_studies_share_one_source_model_and_have_their_own_tables(cli):
    (source,) = dgbench.run_study(*SOURCE)
    files = {path: path.read_bytes() for path in source.folder.iterdir()}
    before, clean = dgbench.report(format="csv"), 100 * kept(source).tested("rot60")
    assert "Adaptation" in cli("-cn", "adaptation", *SOURCE, "seed=0", "adapt.steps=3", "adapt.views=2").out
    assert "Robustness" in cli("-cn", "robustness", *SOURCE, "seed=0", "algorithm=erm", "attack.epsilon=0,8").out
    assert files == {path: path.read_bytes() for path in source.folder.iterdir()}
    assert len(list(Path("results").rglob("*.safetensors"))) == 1 and dgbench.report(format="csv") == before

    adaptation, robustness = (
        dgbench.table(name=name).query("target == 'average'") for name in ("adaptation", "robustness")
    )
    means = adaptation.set_index(["adapt", "ocr"])["mean"]
    assert len(means) == 12 and means["none", 0] == clean
    with_ocr = adaptation.query("ocr > 0")
    assert with_ocr.difference.tolist() == pytest.approx([means[name, 0.2] - means[name, 0] for name in with_ocr.adapt])
    assert (
        robustness.query("epsilon == 0")["mean"].tolist() == [clean] * 3
        and robustness.query("epsilon == 8")["mean"].max() < clean
    )
    for form in ("markdown", "latex", "csv", "html"):
        assert "pgd" in cli("report", "--table", "robustness", "--format", form).out


@pytest.mark.slow
def test_an_attack_runs_in_fp32_whatever_trained_the_model():
    words = (*SOURCE, "attack=fgsm", "attack.epsilon=0.25")
    (record,) = dgbench.run_study(*words, "precision=bf16")
    assert record.environment["precision"] == "fp32" and record.run.followup.version == 2
    assert [one_run(*words, f"backbone={name}").followup.version for name in ("cnn", "resnet18")] == [1, 2]


@pytest.mark.parametrize(("decay", "flagged"), [(0.999, True), (0.9, False)])
def test_a_table_says_when_cottas_stream_is_too_short(decay, flagged):
    records = dgbench.run_study(*SOURCE, "steps=2", "adapt=cotta", "adapt.views=1", f"adapt.decay={decay}")
    assert ("too short to tell" in dgbench.report(records)) == flagged
