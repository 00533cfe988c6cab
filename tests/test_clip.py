"""CLIP, its text head and its methods, against open_clip itself. A tiny model with random weights stands in."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file, save_file
from scipy.stats import beta
from support import ALGORITHMS, SHARED, in_new_process, make_tree, needs_shared, one_run, opt_in, picture

import dgbench
from dgbench.backbones import clip
from dgbench.datasets.images import RESIZINGS
from dgbench.pipeline.features import FeatureViews
from dgbench.training.setup import Setup
from dgbench.training.state import snapshot
from dgbench.training.trainer import Trainer

NAME = "ViT-tiny-quickgelu"
CLASSES = ("cat", "hot_dog", "owl")
OWN = ("dataset=folder", "dataset.path=own", "dataset.image_size=32")
SHORT = ("target=a", "steps=4", "eval_every=2", "batch_size=4")


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    vision = {"image_size": 32, "patch_size": 16, "width": 16, "head_width": 8, "layers": 12}
    text = {"context_length": 12, "vocab_size": 49408, "width": 8, "heads": 2, "layers": 1}
    config = {"embed_dim": 12, "quick_gelu": True, "vision_cfg": vision, "text_cfg": text}
    (folder / f"{NAME}.json").write_text(json.dumps(config))
    open_clip.add_model_config(folder)
    torch.manual_seed(1)
    save_file(open_clip.create_model(NAME).state_dict(), folder / "tiny.safetensors")
    return str(folder / "tiny.safetensors")


@pytest.fixture
def tiny(weights):
    make_tree("own", classes=CLASSES)
    return *OWN, "backbone=clip_b32", f"backbone.model={NAME}", f"backbone.weights={weights}"


@torch.no_grad()
def own_pipeline(model, pretrained, paths, prompts):
    """The probabilities that open_clip alone gives."""
    net, _, preprocess = open_clip.create_model_and_transforms(model, pretrained=pretrained)
    images = net.eval().encode_image(torch.stack([preprocess(Image.open(path)) for path in paths]), normalize=True)
    texts = net.encode_text(open_clip.get_tokenizer(model)(prompts), normalize=True)
    return (net.logit_scale.exp() * images @ texts.T).softmax(1)


def assert_agrees(records, root, model, pretrained, prompt):
    found, classes = dgbench.load_predictions(records), records[0].run.classes
    prompts = [prompt.format(name.replace("_", " ")) for name in classes]
    confidence, label = own_pipeline(model, pretrained, [Path(root, path) for path in found.path], prompts).max(1)
    assert found.predicted.tolist() == [classes[index] for index in label]
    assert found.confidence.tolist() == pytest.approx(confidence.tolist(), abs=1e-3) and confidence.std() > 0.005


@pytest.mark.parametrize("prompt", ["a photo of a {}.", "{class}, drawn: 'é'"])
def test_zero_shot_is_open_clips_own_pipeline(prompt, tiny, weights):
    for number, path in enumerate(sorted(Path("own").rglob("*.png"))):
        picture(number, number, np.random.default_rng(number).integers(20, 90, 2)).save(path)
    records = dgbench.run_study(*tiny, "algorithm=zeroshot", "target=a", f"head.prompt={prompt}")
    assert_agrees(records, "own", NAME, weights, prompt.replace("class", ""))


@pytest.mark.slow
@needs_shared
@opt_in("DGBENCH_TEST_NETWORK", "the published weights")
def test_the_published_weights_agree_on_photographs():
    root = Path("own")
    for domain in "ab":
        for path in sorted((SHARED / "vlcs_caltech_sample").glob("*/*"))["ab".index(domain) :: 2]:
            (root / domain / path.parent.name).mkdir(parents=True, exist_ok=True)
            (root / domain / path.parent.name / path.name).symlink_to(path)
    words = ("algorithm=zeroshot", "backbone=clip_b32", "target=a", "precision=fp32")
    records = dgbench.run_study("dataset=folder", "dataset.path=own", *words)
    assert_agrees(records, root, "ViT-B-32-quickgelu", "openai", "a photo of a {}.")
    assert records[0].curve("a", "in")[0] > 0.9


def test_a_thin_strip_is_cropped_without_filling_the_memory():
    strip = np.zeros((1, 1_000_000, 3), np.uint8)
    strip[:, 499_000:501_000] = 200
    assert (RESIZINGS["center_crop"].apply(Image.fromarray(strip), 224) == 200).all()


def test_zero_shot_passes_over_the_images_once_and_trains_nothing(tiny, monkeypatch):
    passes, write = [], FeatureViews._write
    monkeypatch.setattr(
        FeatureViews, "_write", lambda self, view, *rest: passes.append(view) or write(self, view, *rest)
    )
    records = dgbench.run_study(*tiny, "algorithm=zeroshot", "seed=0,1", "averaging=swad")
    assert len(records) == 6 and all(record.steps == [0] for record in records) and "§" not in dgbench.report(records)
    dgbench.run_study(*tiny, *SHORT, "protocol=frozen", "augment=none", "head=text")
    assert passes == ["plain"]


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["domainbed", "frozen"])
@pytest.mark.parametrize("tune", ["full", "head", "lora"])
def test_a_text_head_starts_at_zero_shot_and_exports_alone(protocol, tune, tiny, cli, weights, monkeypatch):
    words = (*tiny, *SHORT, "head=text", f"protocol={protocol}", f"tune={tune}")
    setup, zero = Setup(one_run(*words)), Setup(one_run(*tiny, "target=a", "algorithm=zeroshot"))
    rows = np.arange(54)
    torch.testing.assert_close(setup.algorithm(setup.views.plain(rows)), zero.algorithm(zero.views.plain(rows)))

    stored = dgbench.load_predictions(dgbench.run_study(*words, "lr=0.01", "eval_every=null")).query("domain == 'a'")
    cli("export")
    assert not [name for name, value in load_file("model.safetensors").items() if 49408 in value.shape]
    monkeypatch.setattr(clip, "_both_towers", None)
    clip.text_weights.cache_clear()
    clip._loaded_tower.cache_clear()
    predicted = dgbench.load_model("model.safetensors").predict([Path("own", path) for path in stored.path])
    assert predicted.label.tolist() == stored.predicted.tolist()
    assert predicted.confidence.tolist() == pytest.approx(stored.confidence.tolist(), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["domainbed", "frozen"])
@pytest.mark.parametrize("tune", ["full", "head", "lora"])
def test_every_method_combines_with_them(protocol, tune, tiny):
    unfit = {"mixstyle", "miro", "arm"} if protocol == "frozen" else set()  # these need pixels
    names = sorted({*ALGORITHMS, "clipood", "zeroshot"} - unfit)
    words = ("head=text", f"protocol={protocol}", f"tune={tune}", f"algorithm={','.join(names)}")
    records = dgbench.run_study(*tiny, *SHORT, *words)
    assert [record.state for record in records] == ["done"] * len(names)
    assert not [record.run.method for record in records if len(record.steps) > 1 and record.loss[0] == record.loss[-1]]
    assert len(dgbench.table(records, "comparison")) == len(names) - 1


def test_the_first_run_of_a_process_draws_what_later_ones_draw(tiny):
    for cache in (clip._both_towers, clip._loaded_tower, clip.text_weights):
        cache.cache_clear()
    run = one_run(*tiny, *SHORT, "head=text", "tune=lora", "algorithm=dann")
    torch.testing.assert_close(snapshot(Setup(run).algorithm), snapshot(Setup(run).algorithm), rtol=0, atol=0)


def test_clipood_is_its_papers_loop(tiny, weights):
    trainer = Trainer(Setup(one_run(*tiny, "algorithm=clipood", "target=a", "steps=5", "lr=1e-3")))
    net, backbone = open_clip.create_model(NAME, pretrained=weights), trainer.algorithm.backbone
    prompts = open_clip.get_tokenizer(NAME)([f"a photo of a {name.replace('_', ' ')}." for name in CLASSES])
    text, scale = net.encode_text(prompts, normalize=True).detach(), net.logit_scale.exp().item()
    optimizer = torch.optim.AdamW(net.visual.parameters(), 1e-3, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 5)
    history = [net.visual.proj.detach().clone()]
    for batch in map(trainer.setup.sampler.batch, range(5)):
        assert batch.y.shape == (2, 12)
        x, y = batch.x.flatten(0, 1), batch.y.flatten()
        f = net.encode_image((x - backbone.mean) / backbone.std, normalize=True)
        optimizer.zero_grad()
        F.cross_entropy(scale * (f - 0.3 * text[y]) @ text.T, y).backward()
        optimizer.step()
        schedule.step()
        history.append(net.visual.proj.detach().clone())
    density = beta(0.5, 0.5).pdf((np.arange(6) + 0.5) / 6)
    expected = sum(float(share) * weight for share, weight in zip(density / density.sum(), history, strict=True))
    trainer.train()
    with trainer.averaged():
        torch.testing.assert_close(backbone.net.head.weight.T, expected, atol=2e-6, rtol=0)
        torch.testing.assert_close(trainer.algorithm.head.weight, scale * text)


@pytest.mark.slow
def test_methods_with_a_recipe_stand_beside_erm_and_say_so(tiny):
    words = ("algorithm=erm,ermpp,clipood,zeroshot", "head=text", "target=a", "steps=10", "eval_every=10")
    records = dgbench.run_study(*tiny, *words)
    assert set(dgbench.table(records, "comparison").algorithm) == {"ermpp", "clipood", "zeroshot"}
    assert set(dgbench.table(records).variant) == {""}
    text = dgbench.report(records, format="markdown")
    assert "ermpp has a recipe of its own: head" in text and "a photo of a" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("head=text head.prompt=dog", "needs {} where"),
        ("head=text head.prompt=a,b,c,d,e,f,g,h{}", "these prompts are alike"),
        ("algorithm=zeroshot head=linear", "needs head=text"),
        ("algorithm=zeroshot attack=fgsm", "frozen=false"),
        ("dataset.image_size=8", "image_size of 16 or more"),
        ("backbone.model=RN50", "no ViT named"),
        ("backbone.weights=own/a/cat/000.png", "cannot get the weights"),
    ],
)
def test_what_cannot_work_is_refused_in_one_line(words, message, tiny, cli):
    (line,) = cli(*tiny, *SHORT, *words.split(), fails=True).err.splitlines()
    assert message in line


def test_zero_shot_exports_and_is_planned(tiny, cli):
    assert dgbench.plan_study(*tiny, "algorithm=zeroshot").to_do == 3
    stored = dgbench.load_predictions(dgbench.run_study(*tiny, "algorithm=zeroshot", "target=a"))
    cli("export")
    predicted = dgbench.load_model("model.safetensors").predict([Path("own", path) for path in stored.path])
    assert predicted.confidence.tolist() == pytest.approx(stored.confidence.tolist(), abs=1e-3)


def test_a_backbone_without_a_text_tower_is_refused(cli):
    assert "such as clip_b16" in cli("algorithm=zeroshot", "backbone=cnn", fails=True).err


@pytest.mark.parametrize(("module", "extra"), [("open_clip", "clip"), ("peft", "lora")])
def test_a_missing_extra_is_named(module, extra, tiny, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    clip._loaded_tower.cache_clear()
    (line,) = cli(*tiny, *SHORT, "tune=lora", fails=True).err.splitlines()
    assert f"pip install 'dgbench[{extra}]'" in line


@pytest.mark.slow
def test_weights_that_cannot_be_fetched_get_one_line():
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": "empty"}
    result = in_new_process("algorithm=zeroshot", env=offline)
    (line,) = result.stderr.splitlines()
    assert result.returncode and "backbone.weights=FILE" in line
