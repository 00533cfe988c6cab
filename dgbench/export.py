"""A trained model as one safetensors file: its weights, with the classes and preprocessing in the header."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from dgbench import components, store
from dgbench.averaging.base import Weights
from dgbench.datasets.folder import image_files
from dgbench.datasets.images import as_shown, decoding, in_threads, open_image, resized
from dgbench.datasets.survey import inspect_files
from dgbench.errors import UserError, describe, require
from dgbench.pipeline import features
from dgbench.pipeline.transfer import to_device
from dgbench.pipeline.views import as_input, at_fixed_size, chunk_size
from dgbench.progress import bar, count, say
from dgbench.reporting.find import find_choice
from dgbench.run import METHOD_GROUPS, Run, group_of
from dgbench.training.hardware import choose_device, threads
from dgbench.training.model import CPU, make_algorithm, make_backbone, save_weights, snapshot
from dgbench.training.setup import thread_count
from dgbench.training.weights import ensure_weights

FORMAT = 1
ERM = {"algorithm": "erm", "algorithm._target_": "dgbench.algorithms.erm.ERM"}


class Model(nn.Module):
    """Maps pixels in 0 to 1, [image, 3, size, size], to logits over `classes`."""

    def __init__(self, run: Run, device: torch.device, blank: bool = True) -> None:
        super().__init__()
        self.run, self.device, self.classes, self.size = run, device, run.classes, run["dataset.image_size"]
        backbone = make_backbone(run, device, blank)
        self.extractor = backbone if run["frozen"] else None
        self.algorithm = make_algorithm(run, device, torch.ones(2, backbone.width) if run["frozen"] else backbone)
        self.eval()

    def forward(self, x: Tensor) -> Tensor:
        return self.algorithm(x if self.extractor is None else self.extractor(x))

    def logits(self, paths: list[str]) -> Tensor:
        """For image files, in the batch sizes of the run's own evaluations, so that the rounding is the same."""

        def decode(path: str) -> np.ndarray:
            return resized(as_shown(open_image(Path(path).read_bytes())), self.size, self.size)

        size = chunk_size(self.size, self.device) if self.extractor is None else features.CHUNK
        results = []
        for start in bar(range(0, len(paths), size), "predicting"):
            with decoding(truncated=True):
                x = as_input(to_device(np.stack(list(in_threads(decode, paths[start : start + size]))), self.device))
            if self.extractor is not None:
                x = at_fixed_size(self.extractor, x, size)
            with threads(thread_count(self.run, self.algorithm)):
                results.append(at_fixed_size(self.algorithm, x, size if x.ndim == 4 else features.FeatureViews.chunk))
        return torch.cat(results).cpu()

    def predict(self, places: Iterable[str | Path], skip_damaged: bool = False) -> pd.DataFrame:
        """A row per image in the given files and folders: path, label, confidence."""
        paths = []
        for place in map(Path, places):
            require(place.exists(), f"{place} does not exist")
            paths += (
                [str(place.joinpath(*parts)) for parts in image_files(str(place))] if place.is_dir() else [str(place)]
            )
        faults = {path: facts.fault for path, facts in zip(paths, inspect_files(paths), strict=True) if facts.fault}
        listing = f"{count(len(faults), 'file')} cannot be read" + "".join(
            f"\n  {path}: {why}" for path, why in faults.items()
        )
        require(skip_damaged or not faults, f"{listing}\nMend them, or leave them out with --skip-damaged")
        if faults:
            say(f"warning: {listing}")
        paths = [path for path in paths if path not in faults]
        require(paths, "no images were found")
        confidence, label = self.logits(paths).softmax(1).max(1)
        labels = [self.classes[index] for index in label.tolist()]
        return pd.DataFrame({"path": paths, "label": labels, "confidence": confidence.numpy()})


def _without_method(model: Model) -> Model:
    """The model as plain ERM if that predicts the same, so that using it needs none of the method's code or state."""
    run = model.run
    settings, resolved = (
        {k: v for k, v in part.items() if group_of(k) not in METHOD_GROUPS} for part in (run.settings, run.resolved)
    )
    plain, weights = Model(replace(run, settings=settings | ERM, resolved=resolved), CPU), model.state_dict()
    if any(name not in weights or weights[name].shape != value.shape for name, value in plain.state_dict().items()):
        return model
    plain.load_state_dict(weights, strict=False)
    x = torch.rand(2, 3, model.size, model.size)
    with torch.no_grad():
        return plain if torch.equal(plain(x), model(x)) else model


def export_model(
    results: str | Path = store.RESULTS_DIR,
    output: str | Path = "model.safetensors",
    where: dict[str, Any] | None = None,
    selection: str | None = None,
    force: bool = False,
) -> Path:
    """`where` names the run, as in {"algorithm": "erm", "target": "none"}. The rule chooses its draw and step."""
    output, where = Path(output), dict(where or {})
    require(force or not output.exists(), f"{output} exists; give another --output, or --force")
    places = {key: where.pop(key, None) for key in ("data_dir", "device", "cache_dir")}
    choice, rule = find_choice(results, where, selection)
    record, run = choice.record, choice.record.run
    components.require_declared(value for key, value in run.settings.items() if key.endswith("._target_"))
    components.require_declared([run.request["dataset"]["_target_"]])
    components.require_unchanged(run.settings)
    request = run.request | {key: value for key, value in places.items() if value}
    weights: Weights = load_file(ensure_weights(choice, request))
    model = Model(replace(run, request=request), CPU, blank=not run["frozen"])
    model.algorithm.load_state_dict(weights)
    model = _without_method(model)
    scores = {
        f"{name}/{part}": value
        for (name, part), value in zip(record.parts, record.accuracy[choice.evaluation], strict=True)
    }
    arithmetic = {key: value for key, value in request.items() if key == "threads"}
    header = {
        "format": FORMAT,
        "classes": run.classes,
        "preprocessing": f"upright RGB on white, resized to {model.size} x {model.size} (bilinear), scaled to 0 to 1",
        "run": store.run_to_dict(replace(model.run, request=arithmetic)),
        "origin": {"run": run.id, "method": run.method, "step": choice.step, "selection": rule, "accuracy": scores},
        "environment": record.environment,
    }
    save_weights(output, snapshot(model), {"dgbench": json.dumps(header)})
    say(f"Wrote {output}: {run}, step {choice.step}, chosen by the {rule} rule")
    return output


def load_model(path: str | Path, device: str = "auto") -> Model:
    """Needs no network, and runs no code from the file."""
    require(Path(path).is_file(), f"{path} is not a file")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["dgbench"])
    except (SafetensorError, KeyError) as error:
        raise UserError(f"{path} is not a model from `dgbench export` ({describe(error)})") from error
    require(header["format"] <= FORMAT, f"{path} has format {header['format']}, which needs a newer dgbench")
    run = Run(**header["run"])
    components.require_declared(value for key, value in run.settings.items() if key.endswith("._target_"))
    model = Model(run, choose_device(device))
    model.load_state_dict(load_file(path))
    return model
