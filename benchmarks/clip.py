"""CLIP beside plain open_clip and peft: the feature pass, a LoRA step, and whether the predictions agree.

Usage: python benchmarks/clip.py [KEY=VALUE...], such as backbone=clip_b32. It needs PACS under the data folder.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
import open_clip
import torch
import torch.nn.functional as F
from peft import LoraConfig, inject_adapter_in_model
from PIL import Image

from dgbench.datasets.dataset import Dataset, dataset_of
from dgbench.keys import Request
from dgbench.pipeline.cache import images_of
from dgbench.pipeline.features import CHUNK
from dgbench.places import data_dir
from dgbench.run import Run
from dgbench.study.expand import expand
from dgbench.training.hardware import choose_device
from dgbench.training.setup import Setup, feature_views
from dgbench.training.update import train_step

WORDS = ("dataset=folder", "target=photo", "backbone=clip_b16", "head=text", "device=cpu")


class Plain:
    """As open_clip's README has it."""

    def __init__(self, run: Run, dataset: Dataset) -> None:
        name, self.paths = run.backbone.options["model"], dataset.catalog.table.path.to_numpy()
        self.model, self.augment, self.preprocess = open_clip.create_model_and_transforms(name, pretrained="openai")
        tokens = open_clip.get_tokenizer(name)([f"a photo of a {label}." for label in run.classes])
        with torch.no_grad():
            self.text = self.model.eval().encode_text(tokens, normalize=True) * self.model.logit_scale.exp()

    @torch.no_grad()
    def features(self) -> torch.Tensor:
        parts = (self.paths[start : start + 32] for start in range(0, len(self.paths), 32))
        batches = (torch.stack([self.preprocess(Image.open(path)) for path in part]) for part in parts)
        return torch.cat([self.model.encode_image(batch) for batch in batches])

    def lora_step(self, rows: np.ndarray, labels: torch.Tensor) -> Callable[[], None]:
        """open_clip fuses query, key and value in one parameter, so peft adapts all three."""
        tower = self.model.visual.train()
        inject_adapter_in_model(LoraConfig(r=4, target_modules=[], target_parameters=["in_proj_weight"]), tower)
        optimizer = torch.optim.Adam([weight for weight in tower.parameters() if weight.requires_grad], 5e-4)

        def step() -> None:
            x = torch.stack([self.augment(Image.open(path)) for path in self.paths[rows]])
            optimizer.zero_grad()
            F.cross_entropy(F.normalize(tower(x)) @ self.text.T, labels).backward()
            optimizer.step()

        return step


def compare(what: str, images: int, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    """The median of three, in turns."""
    seconds: list[list[float]] = [[], []]
    for _ in range(3):
        for times, function in zip(seconds, (ours, theirs), strict=True):
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
    a, b = (1000 * median(times) / images for times in seconds)
    print(f"{what}: {a:.0f} ms per image, against {b:.0f} ms; ratio {b / a:.2f}", flush=True)


def link_sample(into: Path) -> None:
    """A whole batch from each domain. dgbench pads a domain's last batch, which on all of PACS adds under 1%."""
    pacs = data_dir(Request()) / "PACS"
    for domain in pacs.iterdir():
        paths = sorted(domain.glob("*/*"))
        for path in paths[:: len(paths) // CHUNK][:CHUNK]:
            link = into / path.relative_to(pacs)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)


def main(words: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        link_sample(Path(folder, "sample"))
        words = [*WORDS, *words, f"dataset.path={folder}/sample", f"cache_dir={folder}/cache"]
        (zero,), (lora,) = (expand([*words, *more]).runs for more in (["algorithm=zeroshot"], ["tune=lora"]))
        dataset, setup = dataset_of(zero), Setup(zero)
        plain, rows, found = Plain(zero, dataset), np.arange(zero.images), []

        def features() -> None:
            """From the files, as on the other side, and with a copy of the network besides."""
            images_of.cache_clear()
            for path in [*dataset.cache_dir.glob("images/*.bin"), *dataset.cache_dir.glob("features/*.npz")]:
                path.unlink()
            feature_views(zero, dataset, choose_device("cpu")).plain(rows)

        compare("feature pass", len(rows), features, lambda: found.append(plain.features()))
        ours, theirs = setup.algorithm(setup.views.plain(rows)), F.normalize(found[0]) @ plain.text.T
        same, gap = (ours.argmax(1) == theirs.argmax(1)).sum(), (ours - theirs).abs().max()
        print(f"{same} of {len(rows)} predictions agree; the logits differ by at most {gap:.1e}")

        setup = Setup(lora.changed({"batch_size": 4}))
        batch = setup.sampler.batch(0)
        step = plain.lora_step(batch.index.flatten().numpy(), batch.y.flatten())
        compare("LoRA step", batch.y.numel(), lambda: train_step(setup.algorithm, setup.sampler.batch(0)), step)


if __name__ == "__main__":
    main(sys.argv[1:])
