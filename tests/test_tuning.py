"""Which weights train, at what rate, and a method's own recipe."""

import copy

import pytest
import torch
from support import ALGORITHMS, SHORT, one_run, write_files

import dgbench
from dgbench.algorithms.erm import ERM
from dgbench.backbones.wrapper import plain_call
from dgbench.study.expand import expand
from dgbench.training.setup import Setup
from dgbench.training.state import snapshot
from dgbench.training.trainer import Trainer

VIT = ("backbone=test_vit", "backbone.pretrained=false", "dataset.image_size=32")
RESNET = ("backbone=test_resnet", "backbone.pretrained=false", "dataset.image_size=32")


def moved(*words):
    trainer = Trainer(Setup(one_run(*SHORT, "freeze_bn=true", "weight_decay=0.1", "eval_every=null", *words)))
    before = snapshot(trainer.algorithm)
    trainer.train()
    return {name for name, value in snapshot(trainer.algorithm).items() if not torch.equal(value, before[name])}


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGORITHMS)
def test_under_tune_head_no_method_moves_the_backbone(name):
    names = moved("tune=head", f"algorithm={name}")
    assert [name for name in names if name.startswith("head.")] and not [name for name in names if "backbone." in name]


def test_lora_moves_only_low_rank_additions_to_query_and_value():
    expected = {
        f"backbone.net.blocks.{block}.attn.qkv.{layer}.lora_{half}.default.weight"
        for block in range(6)
        for layer in ("query", "value")
        for half in "AB"
    }
    assert moved(*VIT, "tune=lora") == expected | {"head.weight", "head.bias"}


@pytest.mark.slow
@pytest.mark.parametrize("backbone", [VIT, RESNET, ["backbone=mlp"]])
def test_lora_starts_as_the_plain_network(backbone):
    plain, adapted = (Setup(one_run(*SHORT, *backbone, *more)) for more in ([], ["tune=lora", "lora_rank=3"]))
    x = plain.sampler.batch(0).x
    torch.testing.assert_close(adapted.algorithm(x), plain.algorithm(x))
    trainable = [weight for weight in adapted.algorithm.backbone.parameters() if weight.requires_grad]
    assert trainable and all(3 in weight.shape[:2] for weight in trainable)


def test_frozen_stages_stay_as_they_are(cli):
    assert {name.split(".")[2] for name in moved("frozen_stages=2") if name.startswith("backbone.")} == {"block3"}
    assert "3 stages" in cli(*SHORT, "frozen_stages=3", fails=True).err


def test_a_vit_that_skips_tokens_is_the_same_function_and_hooks_see_them_all():
    backbone = Setup(one_run(*SHORT, *VIT)).algorithm.backbone.double()
    plain, x = copy.deepcopy(backbone), torch.rand(3, 3, 32, 32).double()
    plain.call = plain_call
    results = [[z := net(x), torch.autograd.grad(z.sin().sum(), list(net.parameters()))] for net in (backbone, plain)]
    torch.testing.assert_close(*results, atol=1e-12, rtol=0)
    seen = []
    backbone.net.blocks[-1].mlp.register_forward_hook(lambda module, inputs, output: seen.append(output.shape[1]))
    backbone(x)
    assert seen == [5]


@pytest.mark.parametrize(
    ("words", "rate", "exponents"),
    [
        ("backbone=resnet50", 5e-5, [-5, -3.5]),
        ("backbone=clip_b16", 5e-6, [-6, -4.5]),
        ("backbone=dinov2_small", 5e-6, [-6, -4.5]),
        ("backbone=vit_base_patch16_clip_224.openai", 5e-6, [-6, -4.5]),
        ("backbone=vit_tiny_patch16_224 backbone.pretrained=false", 5e-5, [-5, -3.5]),
        ("backbone=resnet18 backbone.default_lr=5e-4", 5e-4, [-4, -2.5]),
        ("backbone=clip_b32 tune=lora", 5e-4, [-4, -2.5]),
        ("backbone=clip_b32 tune=head", 1e-3, [-3.7, -2.2]),
        ("backbone=clip_b32 protocol=frozen", 1e-3, [-4.5, -2.5]),
        ("backbone=clip_b32 search.lr.uniform=[-3,-2]", 5e-6, [-3, -2]),
        ("algorithm=clipood tune=lora", 5e-4, [-4, -2.5]),
    ],
)
def test_the_rate_and_its_range_suit_the_model(words, rate, exponents):
    default, drawn = expand(["dataset=pacs", "target=photo", "draw=0,1", *words.split()], outline=True).runs
    assert default.training.lr == rate and drawn.search["lr"]["uniform"] == exponents


def test_a_given_rate_stands_and_keys_that_follow_the_rate_follow():
    words = ["dataset=pacs", "target=photo", "backbone=clip_b16", "algorithm=dann", "draw=0,1"]
    default, drawn = expand(words, outline=True).runs
    assert default.values["algorithm.lr_d"] == 5e-6 and drawn.search["algorithm.lr_d"]["uniform"] == [-6, -4.5]
    assert {run.training.lr for run in expand([*words, "lr=1e-3"], outline=True).runs} == {1e-3}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("", ("resnet50.ram_in1k", False, 500, 600)),
        ("steps=501", ("resnet50.ram_in1k", False, 50, 60)),
        ("backbone=resnet18 head_steps=7 freeze_bn=true", ("resnet18.tv_in1k", True, 7, 600)),
        ("backbone.model=resnet50.tv_in1k", ("resnet50.tv_in1k", False, 500, 600)),
        ("steps=501 algorithm.recipe.head_steps=9", ("resnet50.ram_in1k", False, 9, 60)),
    ],
)
def test_ermpp_brings_its_recipe_and_given_values_beat_it(words, expected):
    ours, erm = expand(["dataset=pacs", "target=photo", "algorithm=ermpp,erm", *words.split()], outline=True).runs
    training = ours.training
    found = ours.backbone.options["model"], training.freeze_bn, training.head_steps, ours.values["averaging.start"]
    assert found == expected and ours.method == "ermpp"
    shared = [run.without(("algorithm", "averaging")).settings for run in (ours, erm)]
    assert shared[0] == shared[1]


def test_ermpp_is_erm_with_those_keys_and_exports_as_such(cli, monkeypatch):
    words = ("target=rot0", "steps=50", "eval_every=25")
    (ours,) = dgbench.run_study(*words, "algorithm=ermpp")
    monkeypatch.setattr(ERM, "restart_step", 5)
    (erm,) = dgbench.run_study(*words, "head_steps=5", "averaging=sma", "averaging.start=6")
    assert ours.loss == erm.loss
    cli("export", "algorithm=ermpp")
    assert dgbench.load_model("model.safetensors").run.method == "erm"


@pytest.mark.parametrize(("recipe", "message"), [("{lr_: 1}", "not a key that"), ("{dropout: 2}", "recipe.dropout")])
def test_a_faulty_recipe_is_refused(recipe, message, cli):
    write_files({"conf/algorithm/mine.yaml": f"_target_: dgbench.algorithms.erm.ERM\nrecipe: {recipe}"})
    assert message in cli(*SHORT, "algorithm=mine", fails=True).err


def test_mixstyle_mixes_a_vits_statistics_over_tokens():
    model, x = (
        Setup(one_run(*SHORT, *VIT, "algorithm=mixstyle", "algorithm.probability=1")).algorithm,
        torch.randn(6, 9, 4),
    )
    torch.manual_seed(0)
    mixed = model.restyle(1, x)
    torch.manual_seed(0)
    as_map = model.restyle(1, x.mT.reshape(6, 4, 3, 3))
    torch.testing.assert_close(mixed.mT, as_map.flatten(2))
    assert not torch.allclose(mixed, x)


def test_a_table_says_set_by_hand_only_of_what_all_its_rows_have():
    assert "Set by hand: batch_size=8, eval_every=2, steps=6." in dgbench.report(
        dgbench.run_study(*SHORT, "tune=full,head"), format="text"
    )
