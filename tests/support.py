"""What several test files need."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import dgbench
from dgbench import Batch, Task
from dgbench.backbones.wrapper import batch_norms
from dgbench.datasets.dataset import cast_of, dataset_of
from dgbench.keys import Request
from dgbench.run import Run
from dgbench.store import Record
from dgbench.study.expand import expand
from dgbench.training.hardware import seed_generators
from dgbench.training.setup import Setup
from dgbench.training.update import train_step

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
CLIP_ALGORITHMS = ["clipood", "zeroshot"]  # test_clip.py has these
ALGORITHMS = sorted({path.stem for path in (ROOT / "conf/algorithm").glob("*.yaml")} - {*CLIP_ALGORITHMS})
TINY = ("backbone=cnn", "dataset.image_size=16", "steps=4", "eval_every=2", "batch_size=4")
SHORT = ("target=rot0", "steps=6", "eval_every=2", "batch_size=8")
BF16_RESNET = ("backbone=resnet18", "backbone.pretrained=false", "dataset.image_size=64", "freeze_bn=true")
BF16_RESNET += ("precision=bf16",)

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real files in ../shared/data")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def opt_in(name, need):
    return pytest.mark.skipif(not os.getenv(name), reason=f"needs {need}; set {name}")


def picture(seed, label=0, size=(20, 24)):
    """Noise whose brightest channel tells the class."""
    pixels = np.random.default_rng(seed).integers(0, 128, (*size, 3), dtype=np.uint8)
    pixels[..., label % 3] += 100
    return Image.fromarray(pixels)


def make_tree(root, domains=("a", "b", "c"), classes=("cat", "dog"), images=6):
    for d, domain in enumerate(domains):
        for c, name in enumerate(classes):
            folder = Path(root, domain, name)
            folder.mkdir(parents=True, exist_ok=True)
            for number in range(images):
                picture([d, c, number], c).save(folder / f"{number:03}.png")
    return Path(root)


def folder(path="own"):
    return "dataset=folder", f"dataset.path={path}", *TINY


def one_run(*overrides):
    (run,) = expand(overrides).runs
    return run


def resnet(*words):
    setup = Setup(one_run(*SHORT, *BF16_RESNET, "lr=1e-4", *words))
    for norm in batch_norms(setup.algorithm):
        norm.weight.data.clamp_(min=0.5)  # timm starts each block's last one at 0
    return setup


def task_for(backbone, classes=3, domains=3, **recipe):
    return Task(backbone=backbone, classes=list("xyzw"[:classes]), domains=list("abcd"[:domains]), **recipe)


def batch_of(x, y, step=0, x_strong=None):
    return Batch(x, y, step, torch.arange(y.numel()).view_as(y), torch.arange(len(y)), x_strong)


def flat(gradients):
    return torch.cat([gradient.flatten() for gradient in gradients]).double()


def gradient_after(setup, steps):
    for step in range(steps):
        seed_generators(setup.device, step)
        train_step(setup.algorithm, setup.sampler.batch(step, strong=True))
    return flat(weight.grad for weight in setup.algorithm.backbone.parameters())


def catalog_of(*overrides):
    (dataset,) = expand(overrides).datasets.values()
    return dataset.catalog


def weights_of(record):
    (path,) = record.folder.glob("weights-*.safetensors")
    return load_file(path)


def same_weights(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def write_method(name, body, settings="weight: 1.0"):
    """A user's method in the current folder. `body` is the inside of its class."""
    header = "import os\nimport numpy as np\nimport torch\nfrom dgbench import Algorithm\n"
    header += "from dgbench.algorithms.base import risks\n\n\nclass Method(Algorithm):\n"
    header += "    def __init__(self, task, weight):\n        super().__init__(task)\n        self.weight = weight\n\n"
    Path(f"{name}.py").write_text(header + textwrap.indent(textwrap.dedent(body), "    "))
    Path("conf/algorithm").mkdir(parents=True, exist_ok=True)
    Path(f"conf/algorithm/{name}.yaml").write_text(f"_target_: {name}.Method\n{settings}\n")


def command(*words):
    return [sys.executable, "-m", "dgbench", *map(str, words)]


def in_new_process(*words, **options):
    return subprocess.run(command(*words), capture_output=True, text=True, **options)


def made_up(accuracy, targets=("a",), seed=0, draw=0, state="done", domains=("a", "b", "c"), root="runs", **settings):
    """A stored run with the given accuracies: a number, or [evaluation][domain][in, out]."""
    values = np.full((2, len(domains), 2), accuracy) if np.isscalar(accuracy) else np.array(accuracy)
    precision = settings.pop("precision_used", "fp32")
    defaults = {"algorithm": "erm", "dataset": "toy", "backbone": "cnn", "protocol": "domainbed", "lr": 0.1}
    settings = defaults | {"protocol.selection": "source", "steps": 10, "batch_size": 8} | settings
    search = {"lr": {"uniform": [0, 1]}} if draw else {}
    sources = [name for name in domains if name not in targets]
    run = Run(
        settings=settings,
        resolved={"lr": draw / 100} if draw else {},
        search=search,
        sources=sources,
        targets=list(targets),
        seed=seed,
        draw=draw,
        domains=list(domains),
        classes=["x", "y"],
        request=Request(results_dir=str(root), command=[]),
    )
    record = Record(run, run.folder, state, seconds=1.0, progress=1.0)
    record.environment = {"precision": precision, "device": "cpu", "hardware": "test"}
    record.steps = list(range(0, 10 * len(values), 10))
    record.parts = [[name, part] for name in domains for part in ("in", "out")]
    record.sizes, record.accuracy = [10] * len(record.parts), values.reshape(len(values), -1).tolist()
    return record


SMALL = ("backbone=mlp", "dataset.image_size=16", "protocol=digits", "augment=none", "steps=100")
RISK = "risks(self(batch.x), batch.y).mean()"
PLAIN = f"def loss(self, batch):\n    return {{'loss': self.weight * {RISK}}}\n"


def noise(random, height=16, width=16, spread=60):
    return random.normal(120, spread, (height, width, 3))


def save(pixels, name, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels if pixels.dtype == np.uint16 else pixels.clip(0, 255).astype(np.uint8)).save(name, **options)
    return str(name)


def write_manifest(rows, header="path,domain,label,group", name="sites.csv"):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return "dataset=csv", f"dataset.path={name}"


def write_files(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(content))


def average(records, **options):
    return dgbench.table(records, **options).query("target == 'average'")["mean"].item()


def one_line(text):
    return " ".join(text.split())


def fold_of(run):
    return dataset_of(run).fold(cast_of(run))
