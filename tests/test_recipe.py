"""The recipe that every method shares, against torch's own loop and plain restatements."""

import copy
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import PLAIN, SHORT, batch_of, one_run, task_for, write_files, write_method
from torch import nn

import dgbench
from dgbench.algorithms.erm import ERM
from dgbench.algorithms.irm import IRM
from dgbench.backbones.wrapper import Backbone
from dgbench.training.setup import Setup
from dgbench.training.state import snapshot
from dgbench.training.trainer import Trainer
from dgbench.training.update import rate_factor, train_step

RECIPE = ("optimizer=adamw", "warmup_steps=3", "head_steps=2", "head_lr=0.1", "clip_norm=0.01", "label_smoothing=0.2")


class OwnOptimizer(ERM):
    def __init__(self, task):
        super().__init__(task)
        self.mine = torch.optim.AdamW(self.parameters(), task.lr, weight_decay=task.weight_decay)

    def update(self, batch):
        self.mine.zero_grad()
        self.backward(batch)
        self.mine.step()


class WithClosure(ERM):
    def update(self, batch):
        self.optimizer.zero_grad()
        return {"loss": self.optimizer.step(lambda: self.backward(batch)["loss"])}


class OwnRate(ERM):
    def parameter_groups(self):
        return [{"params": self.backbone.parameters(), "lr": 0.5}, {"params": self.head.parameters()}]


def build(method, *arguments, **recipe):
    torch.manual_seed(0)
    backbone = Backbone(nn.Sequential(nn.Linear(4, 5), nn.Tanh()), [4], torch.zeros(4), torch.ones(4))
    batches = [batch_of(torch.randn(3, 6, 4).double(), torch.randint(3, (3, 6)), step) for step in range(8)]
    return method(task_for(backbone, steps=8, lr=0.02, **recipe), *arguments).double(), batches


@pytest.mark.parametrize("method", [ERM, OwnOptimizer, WithClosure, OwnRate])
def test_the_whole_recipe_equals_a_plain_loop(method):
    recipe = {"optimizer": "adamw", "weight_decay": 0.1, "schedule": "cosine", "warmup_steps": 3, "head_steps": 2}
    model, batches = build(method, **recipe, head_lr=0.1, clip_norm=0.2, label_smoothing=0.2)
    net, head = copy.deepcopy(model.backbone.net), copy.deepcopy(model.head)
    groups = [{"params": net.parameters(), "lr": 0.5 if method is OwnRate else 0.02}, {"params": head.parameters()}]
    optimizer = torch.optim.AdamW(groups, 0.1, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda t: min(1, (t + 1) / 3) * (1 + math.cos(math.pi * t / 8)) / 2
    )
    for batch in batches:
        train_step(model, batch)
        optimizer.zero_grad()
        net.requires_grad_(batch.step >= 2)
        F.cross_entropy(head(net(batch.x)).flatten(0, 1), batch.y.flatten(), label_smoothing=0.2).backward()
        nn.utils.clip_grad_norm_([*net.parameters(), *head.parameters()], 0.2)
        optimizer.step()
        schedule.step()
    torch.testing.assert_close(list(model.parameters()), [*net.parameters(), *head.parameters()], atol=1e-12, rtol=0)


def test_the_schedule_restarts_with_the_optimizer():
    model, batches = build(IRM, 2.0, 3, schedule="cosine")
    assert [rate_factor(model, t) for t in range(5)] == pytest.approx(
        [(1 + math.cos(math.pi * t / 8)) / 2 for t in (0, 1, 2, 0, 1)]
    )
    for batch in batches[:5]:
        train_step(model, batch)
    assert model.optimizer.state[model.head.bias]["step"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["erm", "dann", "sagnet", "fish", "mldg_first_order"])
def test_each_key_changes_each_kind_of_method_and_gets_a_row(name):
    words = (*SHORT, f"algorithm={name}", "weight_decay=0.1", "keep_weights=false")
    records = [dgbench.run_study(*words, *word)[0] for word in [[], *zip(RECIPE)]]
    assert len({str(record.loss) for record in records}) == dgbench.table(records).variant.nunique() == 7


def test_a_key_at_its_neutral_value_is_no_part_of_an_id_or_a_row():
    neutral = ("warmup_steps=0", "head_steps=0", "head_lr=null", "clip_norm=null", "label_smoothing=0", "head=linear")
    run = one_run(*SHORT, "backbone=resnet18", *neutral, "backbone.prefix=null", "dataset.bits=null", "tracker=wandb")
    assert (
        run.id == one_run(*SHORT, "backbone=resnet18").id and not {"clip_norm", "backbone.prefix"} & run.settings.keys()
    )


def test_a_method_that_would_ignore_label_smoothing_is_refused(cli):
    write_method("unsmoothed", PLAIN)
    write_method("smoothed", PLAIN.replace("risks(", "self.task.risks("))
    assert "self.task.risks" in cli(*SHORT, "algorithm=unsmoothed", "label_smoothing=0.1", fails=True).err
    ours, erm = dgbench.run_study(*SHORT, "algorithm=smoothed,erm", "label_smoothing=0.1")
    assert ours.loss == erm.loss


@pytest.mark.parametrize(
    ("words", "shares"),
    [
        ("averaging=ema averaging.decay=0.5", np.array([0, 1, 2, 4, 8, 16, 32]) / 63),
        ("averaging=sma averaging.start=2", [0, 0, 0, 0.25, 0.25, 0.25, 0.25]),
        ("averaging=wise averaging.alpha=0.75", [0.25, 0, 0, 0, 0, 0, 0.75]),
        ("averaging=wise head_steps=2", [0, 0, 0.5, 0, 0, 0, 0.5]),
    ],
)
def test_an_average_is_that_mix_of_the_steps_weights(words, shares):
    trainer = Trainer(Setup(one_run(*SHORT, *words.split())))
    history = [snapshot(trainer.algorithm)]
    for until in range(1, 7):
        trainer.train(until=until)
        history.append(snapshot(trainer.algorithm))
    with trainer.averaged():
        for name in ("head.weight", "backbone.net.block1.0.weight", "backbone.net.block1.1.running_var"):
            expected = sum(float(share) * weights[name] for share, weights in zip(shares, history, strict=True))
            torch.testing.assert_close(trainer.algorithm.state_dict()[name], expected)
    assert torch.equal(trainer.algorithm.head.weight, history[-1]["head.weight"])


def test_the_head_is_a_component(cli):
    deep = "from torch import nn\n\ndef deep(width, classes, hidden):\n"
    deep += "    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, len(classes)))"
    write_files({"my_heads.py": deep, "conf/head/deep.yaml": "_target_: my_heads.deep\nhidden: 7"})
    cli(*SHORT, "head=linear,deep", "algorithm=sagnet")
    cli("export", "head=deep")
    assert dgbench.load_model("model.safetensors").algorithm.head[0].out_features == 7
