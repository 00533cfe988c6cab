"""A user's method runs as it is written, in whichever library's habits."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import (
    PLAIN,
    RISK,
    SHORT,
    folder,
    in_new_process,
    make_tree,
    one_run,
    picture,
    same_weights,
    weights_of,
    write_files,
    write_method,
)

import dgbench
from dgbench import code
from dgbench.run import Component
from dgbench.store import Record
from dgbench.study.expand import expand
from dgbench.study.followup import adapted_score
from dgbench.study.session import Session
from dgbench.training.setup import Setup
from dgbench.training.state import snapshot
from dgbench.training.update import train_step

RESNET = ("backbone=resnet18", "backbone.pretrained=false", "dataset.image_size=32", "freeze_bn=true", "precision=fp32")
INIT = "def __init__(self, task, weight):\n    super().__init__(task)\n    self.weight = weight\n"


def interrupted(*words, at=3):
    """The run, stopped after that many steps and then continued by the same command."""
    session = Session(Record(run := one_run(*words, "results_dir=cut"), run.folder, "running"))
    session.train(until=at)
    session.checkpoints.save()
    return dgbench.run_study(*words, "results_dir=cut")[0]


@pytest.mark.slow
def test_a_backbone_that_is_thawed_later_trains_and_stays_thawed_on_resuming():
    body = INIT + "    self.backbone.requires_grad_(False)\n"
    body += "def loss(self, batch):\n    if batch.step == 2:\n        self.backbone.requires_grad_()\n"
    write_method("thawed", body + f"    return {{'loss': {RISK}}}")
    setup, moved = Setup(one_run(*SHORT, "algorithm=thawed")), []
    weight = next(setup.algorithm.backbone.parameters())
    for step in range(4):
        before = weight.clone()
        train_step(setup.algorithm, setup.sampler.batch(step))
        moved.append(not torch.equal(weight, before))
    assert moved == [False, False, True, True]
    assert interrupted(*SHORT, "algorithm=thawed").loss == dgbench.run_study(*SHORT, "algorithm=thawed")[0].loss


def test_predict_is_what_is_scored_adapted_and_exported(cli):
    write_method("stubborn", PLAIN + "def predict(self, x):\n    return self(x) + 1e3 * (torch.arange(10) == 7)")
    records = dgbench.run_study(*SHORT, "algorithm=stubborn") + dgbench.run_study(
        *SHORT, "algorithm=stubborn", "adapt=tent"
    )
    assert set(dgbench.load_predictions(records).predicted) == {"7"}
    cli("export")
    assert set(dgbench.load_model("model.safetensors").predict([make_tree("own")]).label) == {"7"}


SEES_BATCH = {
    "predicts": "def predict(self, x):\n    return self(x - x.mean(0))",
    "forwards": "def forward(self, x):\n    return super().forward(x - x.mean(0))",
    "remembers": INIT + "    self.register_buffer('seen', torch.zeros(()))\n"
    "def predict(self, x):\n    self.seen += x.mean()\n    return self(x) * self.seen",
}


@pytest.mark.parametrize("name", [*SEES_BATCH, "arm"])
def test_a_method_that_predicts_from_its_batch_never_sees_the_target_during_selection(name):
    if name in SEES_BATCH:
        write_method(name, PLAIN + SEES_BATCH[name])
    words = (*folder(), "target=b", f"algorithm={name}")
    tree = make_tree("own", images=10)
    (before,) = dgbench.run_study(*words)
    for number in range(7):
        picture(number, 2).save(tree / f"b/cat/{number:03}.png")
    (after,) = dgbench.run_study(*words)
    assert [losses[:2] for losses in after.loss] == [losses[:2] for losses in before.loss] and after.loss != before.loss


def test_such_a_method_gets_shuffled_and_unpadded_batches_of_one_domain():
    write_method("watches", PLAIN + "def predict(self, x):\n    BATCHES.append(x)\n    return self(x)")
    with open("watches.py", "a") as file:
        file.write("\n\nBATCHES = []\n")
    make_tree("own", images=20)
    dgbench.run_study(*folder(), "target=b", "algorithm=watches", "steps=1", "whole_target=true")
    batches = sys.modules["watches"].BATCHES
    is_dog = batches[-1].mean((2, 3)).argmax(1)
    assert [len(x) for x in batches] == [8, 8, 40] and is_dog.diff().abs().sum() > 10


def test_a_hook_sees_what_a_plain_network_would_show():
    backbone = Setup(one_run(*SHORT, *RESNET)).algorithm.backbone
    net, x, seen = backbone.net, torch.rand(2, 3, 32, 32), {}
    net.bn1.running_mean.fill_(3)
    raw = net.conv1((x - backbone.mean) / backbone.std)
    hooks = {
        "input": lambda: net.bn1.register_forward_pre_hook(lambda _, inputs: seen.update(input=inputs[0].clone())),
        "output": lambda: net.conv1.register_forward_hook(lambda *call: seen.update(output=call[2].clone())),
    }
    for name, register in hooks.items():
        with register():
            backbone(x)
        torch.testing.assert_close(seen[name], raw)
    net.bn1.train()
    backbone(x)
    assert net.bn1.running_mean.max() < 3 and type(net.bn1) is torch.nn.BatchNorm2d


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_gradients_per_domain_and_per_image():
    setup = Setup(one_run(*SHORT, *RESNET, "batch_size=2"))
    model, batch = setup.algorithm, setup.sampler.batch(0)

    def risk(weights, x, y):
        return model.task.risks(torch.func.functional_call(model, weights, (x[None],)), y[None])

    weights = {"backbone.net.conv1.weight": model.backbone.net.conv1.weight}
    (per_image,) = torch.func.vmap(torch.func.grad(risk), (None, 0, 0))(weights, batch.x[1], batch.y[1]).values()
    (per_domain,) = torch.autograd.grad(model.task.risks(model(batch.x), batch.y)[1], list(weights.values()))
    torch.testing.assert_close(per_image.mean(0), per_domain, atol=1e-5, rtol=1e-3)


def test_a_method_knows_its_classes_domains_and_images():
    make_tree("own")
    setup = Setup(one_run(*folder(), "target=b"))
    task, batch, table = setup.algorithm.task, setup.sampler.batch(5), setup.dataset.catalog.table
    assert (task.classes, task.domains, batch.domain.tolist()) == (["cat", "dog"], ["a", "c"], [0, 1])
    assert task.num_images == 36
    assert table.domain.to_numpy()[batch.index].tolist() == [["a"] * 4, ["c"] * 4]
    assert table.label.to_numpy()[batch.index].tolist() == np.array(task.classes)[batch.y].tolist()


DOMAINBEDS_HABITS = """
def __init__(self, task, weight):
    super().__init__(task)
    self.weight = weight
    self.register_buffer("q", torch.Tensor())
    self.teacher = torch.nn.BatchNorm1d(10).eval()
    self.opts = [torch.optim.Adam(part.parameters(), 1e-3) for part in (self.backbone, self.head)]
    self.decay = torch.optim.lr_scheduler.StepLR(self.opts[0], 2, 0.5)

def get_extra_state(self):
    return {"note": "kept"}

def set_extra_state(self, state):
    assert state == {"note": "kept"}

def update(self, batch):
    assert not self.teacher.training
    losses = risks(self(batch.x), batch.y)
    self.q = (self.q if len(self.q) else torch.ones(len(losses))) * (0.1 * losses.detach()).exp()
    for optimizer in self.opts:
        optimizer.zero_grad()
    (self.weight * self.q.softmax(0) @ losses).backward()
    for optimizer in self.opts:
        optimizer.step()
    self.decay.step()
    return {"odd": 3.0} if batch.step % 2 else {"even": losses.mean().item()}
"""


def test_own_optimizers_schedulers_and_growing_buffers_resume_exactly(cli, capsys):
    write_method("habits", DOMAINBEDS_HABITS)
    (whole,), resumed = dgbench.run_study(*SHORT, "algorithm=habits"), interrupted(*SHORT, "algorithm=habits")
    assert resumed.loss == whole.loss and same_weights(weights_of(resumed), weights_of(whole))
    assert "starts again" not in capsys.readouterr().err
    assert [terms.get("odd") for terms in whole.training] == [None, 3, 3, 3]  # over the steps that had it
    cli("export")


WRAPPED = """
class Wrapper(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 1e-3})
        self.base = torch.optim.Adam(self.param_groups)
        self.param_groups = self.base.param_groups

    def step(self):
        self.param_groups[0]["lr"] *= 0.9
        self.base.step()

def __init__(self, task, weight):
    super().__init__(task)
    self.weight, self.optimizer = weight, self.Wrapper(self.parameters())
"""


def test_an_optimizer_inside_another_resumes_exactly():
    write_method("wrapped", WRAPPED + PLAIN)
    assert interrupted(*SHORT, "algorithm=wrapped").loss == dgbench.run_study(*SHORT, "algorithm=wrapped")[0].loss


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "line", "cause"),
    [
        ("counts", "self.weight *= 0.5", "self.weight"),
        ("lazy", "self.late = getattr(self, 'late', None) or torch.optim.SGD(self.parameters(), 0.1)", "self.late"),
    ],
)
def test_a_run_that_a_checkpoint_cannot_hold_starts_again(name, line, cause, capsys):
    write_method(name, f"def loss(self, batch):\n    {line}\n" + PLAIN.partition("\n")[2])
    assert interrupted(*SHORT, f"algorithm={name}").loss == dgbench.run_study(*SHORT, f"algorithm={name}")[0].loss
    assert cause in capsys.readouterr().err


def test_an_own_rate_is_drawn_apart_from_the_shared_one():
    write_method("rated", PLAIN, "weight: 1.0\nlr: 0.1\nsearch:\n  lr: {base: 10, uniform: [-3.5, -2]}")
    runs = expand(["target=rot0", "algorithm=rated", "draw=range(1,40)"]).runs
    rates = np.log([[run.training.lr, run.algorithm.options["lr"]] for run in runs])
    assert abs(np.corrcoef(rates.T)[0, 1]) < 0.4 and runs[0].training.lr == one_run("target=rot0", "draw=1").training.lr


def version_in_new_python(target):
    for name in [name for name in sys.modules if name.partition(".")[0] in ("versioned", "helpers")]:
        del sys.modules[name]
    code._loaded.clear()
    return code.version(Component(target))


def test_the_same_code_is_the_same_run_and_any_edit_of_it_is_not(monkeypatch, tmp_path):
    source = "import pandas\nfrom helpers.terms import scale\n\n\nclass Method:\n    factor = scale(2)\n"
    helper = "from . import constants\n\n\ndef scale(x):\n    return x\n"
    write_files({"versioned.py": source, "far/helpers/terms.py": helper, "far/helpers/constants.py": "A = 1"})
    monkeypatch.syspath_prepend(tmp_path / "far")
    before = version_in_new_python("versioned.Method")
    Path("versioned.py").write_bytes(f'"""Mine."""\n# A comment\n{source}\n\n'.replace("\n", "\r\n").encode())
    assert version_in_new_python("versioned.Method") == before
    Path("far/helpers/constants.py").write_text("A = 22")
    assert version_in_new_python("versioned.Method") != before
    assert list(code.installed_packages(["versioned.Method"])) == ["pandas"]


def test_a_file_that_a_method_is_told_to_load_is_part_of_its_id():
    write_method("loads", PLAIN, "weight: prior.txt")
    ids = {one_run(*SHORT, "algorithm=loads").id for text in "121" if Path("prior.txt").write_text(text)}
    assert len(ids) == 2


@pytest.mark.slow
def test_an_edit_outside_the_current_folder_trains_anew(tmp_path):
    write_method("outside", "def loss(self, batch):\n    import factor, yaml\n" + PLAIN.partition("\n")[2])
    for value in (1, 22):
        write_files({"far/factor.py": f"VALUE = {value}"})
        result = in_new_process(*SHORT, "algorithm=outside", env=os.environ | {"PYTHONPATH": str(tmp_path / "far")})
        assert "0 done, 1 to do" in result.stderr
    assert all('"PyYAML"' in path.read_text() for path in Path("results").rglob("run.json"))


def test_swad_has_one_meaning():
    named, composed = (one_run("target=rot0", "protocol=tllib", word) for word in ("algorithm=swad", "averaging=swad"))
    assert named.id == composed.id and named.method == "swad" and named.training.lr == 1e-3


def test_swad_reports_its_final_average_with_statistics_of_its_own():
    (record,) = dgbench.run_study(*SHORT, "algorithm=swad", "steps=40", "eval_every=5", "lr=0.3")
    assert dgbench.select([record]).step.item() == 39
    assert weights_of(record)["backbone.net.block1.1.num_batches_tracked"] == 4  # a tenth of the steps


def test_adaptation_keeps_a_groups_scale():
    setup = Setup(one_run(*SHORT, "algorithm=miro", "adapt=joint", "adapt.steps=1"))
    before = snapshot(setup.algorithm)
    adapted_score(setup, setup.fold.scored["rot0", "in"])
    moved = {name: (weight - before[name]).abs().max().item() for name, weight in snapshot(setup.algorithm).items()}
    assert (moved["head.bias"], moved["variances.0"]) == pytest.approx((3e-3, 3e-2), rel=0.01)
    assert (setup.run.followup.version, one_run(*SHORT, "adapt=joint").followup.version) == (2, 1)


def test_a_flag_as_a_number_is_the_same_run():
    assert (
        one_run(*SHORT, "freeze_bn=1", "attack=pgd", "attack.random_start=0").id
        == one_run(*SHORT, "freeze_bn=true", "attack=pgd", "attack.random_start=false").id
    )


@pytest.mark.parametrize("command", [["check"], []])
def test_an_error_shows_the_users_line(command, cli):
    name = f"raises{len(command)}"
    write_method(name, "def loss(self, batch):\n    return {'loss': self.head(batch.x)}")
    output = cli(*command, f"algorithm={name}", "target=rot0", fails=True)
    assert f"{name}.py:14: return {{'loss': self.head(batch.x)}}" in output.out + output.err
