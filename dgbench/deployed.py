"""An exported model in use: loading it, and labelling image files."""

import json
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from dgbench import components
from dgbench.datasets.depth import depth_for_model
from dgbench.datasets.folder import count_and_name, images_and_others
from dgbench.datasets.images import RESIZINGS, decode, decoding, in_threads
from dgbench.datasets.survey import Facts, inspect_files
from dgbench.errors import UserError, describe, require
from dgbench.keys import BITS
from dgbench.pipeline import features
from dgbench.pipeline.transfer import to_device
from dgbench.pipeline.views import as_input, chunk_size
from dgbench.progress import count, say
from dgbench.reporting.load import probability_columns
from dgbench.rules import checked, optional
from dgbench.run import Run
from dgbench.training.evaluate import outputs, predict
from dgbench.training.hardware import choose_device, threads
from dgbench.training.model import make_algorithm, make_backbone
from dgbench.training.setup import thread_count
from dgbench.training.state import read_weights, restore

FORMAT = 2


class Model(nn.Module):
    """Maps pixels in 0 to 1, [image, 3, size, size], to logits over `classes`."""

    def __init__(self, run: Run, device: torch.device, blank: bool = True) -> None:
        super().__init__()
        self.run, self.device, self.classes, self.size = run, device, run.model_classes, run.image_size
        backbone, frozen = make_backbone(run, device, blank), run.training.frozen
        self.extractor = backbone if frozen else None
        self.algorithm = make_algorithm(run, device, torch.ones(2, backbone.width) if frozen else backbone, blank=True)
        self.eval()

    def forward(self, x: Tensor) -> Tensor:
        return self.algorithm.predict(x if self.extractor is None else self.extractor(x))

    def logits(self, paths: list[str], bits: int = 16) -> Tensor:
        """For image files, in the batch sizes of the run's own evaluations, so that the rounding is the same."""

        def pixels(row: int) -> np.ndarray:
            return RESIZINGS[self.run.resize].apply(decode(Path(paths[row]).read_bytes(), bits), self.size)

        def from_files(rows: np.ndarray) -> Tensor:
            with decoding(truncated=True):
                return as_input(to_device(np.stack(list(in_threads(pixels, rows.tolist()))), self.device))

        load, chunk, rows = partial(map, from_files), chunk_size(self.size, self.device), np.arange(len(paths))
        if self.extractor is not None:
            table = outputs(self.extractor, load, rows, features.CHUNK)
            load, chunk = partial(map, partial(_rows_of, table)), features.FeatureViews.chunk
        with threads(thread_count(self.run, self.algorithm)):
            return predict(self.algorithm, load, [rows], chunk)[0].cpu()

    def predict(
        self,
        places: Iterable[str | Path],
        skip_damaged: bool = False,
        bits: int | None = None,
        probabilities: bool = False,
    ) -> pd.DataFrame:
        """A row per image in the given files and folders: path, label, confidence, and p_CLASS on request."""
        paths = [path for place in places for path in _image_paths(Path(place))]
        table = pd.DataFrame(inspect_files(paths), columns=Facts._fields).assign(path=paths)
        damaged, table = table[table.fault != ""], table[table.fault == ""]
        if len(damaged):
            lines = (f"\n  {file.path}: {file.fault}" for file in damaged.itertuples())
            listing = f"{count(len(damaged), 'file')} cannot be read{''.join(lines)}"
            require(skip_damaged, f"{listing}\nMend them, or leave them out with --skip-damaged")
            say(f"warning: {listing}")
        require(len(table), "no images were found")
        bits = depth_for_model(table[table.deep], self.run.bits, checked("bits", bits, optional(BITS)))
        p = self.logits(table.path.tolist(), bits).softmax(1).numpy()
        labels = [self.classes[index] for index in p.argmax(1)]
        frame = pd.DataFrame({"path": table.path.tolist(), "label": labels, "confidence": p.max(1)})
        return frame.join(probability_columns(p, self.classes)) if probabilities else frame


def _rows_of(table: Tensor, rows: np.ndarray) -> Tensor:
    return table[rows]


def _image_paths(place: Path) -> list[str]:
    require(place.exists(), f"{place} does not exist")
    if not place.is_dir():
        return [str(place)]
    images, others = images_and_others(str(place))
    if others:
        say(f"warning: {place}: {count_and_name(others, 'that Pillow does not read')}")
    return [os.path.join(place, *parts) for parts in images]


def load_model(path: str | Path, device: str = "auto", config_dir: str | Path | None = None) -> Model:
    """Needs no network, and runs no code from the file."""
    require(Path(path).is_file(), f"{path} is not a file")
    require(Path(path).suffix != ".onnx", f"{path} is for onnxruntime; dgbench loads the .safetensors export")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["dgbench"])
    except (SafetensorError, KeyError) as error:
        raise UserError(f"{path} is not a model from `dgbench export` ({describe(error)})") from error
    require(header["format"] <= FORMAT, f"{path} has format {header['format']}, which needs a newer dgbench")
    run = Run.from_dict(header["run"])
    components.require_declared([part.target for part in run.components.values()], config_dir)
    model = Model(run, choose_device(device))
    restore(model, read_weights(path))
    return model
