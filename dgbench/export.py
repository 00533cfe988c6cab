"""A trained model as one file, with its classes and preprocessing, and a card beside it."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from dgbench import code, components, store
from dgbench.algorithms.base import Algorithm
from dgbench.datasets.dataset import Dataset
from dgbench.datasets.images import RESIZINGS
from dgbench.deployed import FORMAT, Model
from dgbench.errors import UserError, require, require_extra
from dgbench.files import write_bytes
from dgbench.keys import Request
from dgbench.onnx_file import save_onnx
from dgbench.places import absolute
from dgbench.progress import say
from dgbench.reporting.card import card, card_path
from dgbench.reporting.find import find_choice
from dgbench.reporting.layout import Table
from dgbench.run import METHOD_GROUPS, Run
from dgbench.selection import Choice
from dgbench.study.weights import weights_of
from dgbench.training.model import CPU
from dgbench.training.state import Weights, live_weights, restore, save_weights, snapshot

ERM = {"algorithm": "erm", "algorithm._target_": "dgbench.algorithms.erm.ERM"}
PLACES = ("data_dir", "cache_dir", "device", "dataset.path", "dataset.lists")  # these may have changed since training


def moved(request: Request, places: dict[str, Any]) -> Request:
    dataset = {key.removeprefix("dataset."): absolute(str(path)) for key, path in places.items() if "." in key}
    changes: dict[str, Any] = {key: str(value) for key, value in places.items() if "." not in key}
    return replace(request, **changes, dataset=replace(request.dataset, **dataset))  # type: ignore[arg-type]


def _as_erm(run: Run, weights: Weights, blank: bool) -> Model | None:
    """The backbone and head alone, if they fit."""
    run = run.without(METHOD_GROUPS)
    model = Model(replace(run, settings=run.settings | ERM), CPU, blank)
    own = live_weights(model.algorithm)
    if any(name not in weights or weights[name].shape != value.shape for name, value in own.items()):
        return None
    restore(model.algorithm, {name: weights[name] for name in own})
    return model


def _model(run: Run, weights: Weights) -> Model:
    """As plain ERM if that predicts the same, so that using it needs none of the method's code or state."""
    code.require_unchanged(part for group, part in run.components.items() if group not in METHOD_GROUPS)
    blank = not run.training.frozen
    plain = _as_erm(run, weights, blank)
    if plain and components.is_built_in(run.algorithm.target) and not code.is_unchanged(run.algorithm):
        return plain  # every earlier version of a built-in method predicted that way
    code.require_unchanged([run.algorithm])
    model, x = Model(run, CPU, blank), torch.rand(2, 3, run.image_size, run.image_size)
    restore(model.algorithm, weights)
    with torch.no_grad():
        alike = plain and type(model.algorithm).predict is Algorithm.predict and torch.equal(plain(x), model(x))
    return plain if plain and alike else model


def places_of(where: dict[str, Any]) -> dict[str, Any]:
    """Taken out of `where`."""
    return {key: where.pop(key) for key in PLACES if key in where}


def current_data(places: dict[str, Any], config_dir: str | Path | None) -> Callable[[Run], bool]:
    """Tells whether a run was made with the files as they are now."""

    @cache
    def digest_now(dataset: str) -> str | None:
        request = Request.from_dict(json.loads(dataset))
        components.require_declared([request.dataset.target], config_dir)
        try:
            return Dataset(request).catalog.digest
        except UserError:
            return None

    def has_current_data(run: Run) -> bool:
        request = moved(run.request, places)
        location = Request(dataset=request.dataset, data_dir=request.data_dir, cache_dir=request.cache_dir)
        return digest_now(json.dumps(location.to_dict())) == run.data_digest

    return has_current_data


def require_writable(output: Path, force: bool) -> None:
    for path in (output, card_path(output)):
        require(force or not path.exists(), f"{path} exists; give another --output, or --force")
    for module in ("onnx", "onnxscript", "onnxruntime") if output.suffix == ".onnx" else ():
        require_extra(module, "onnx", "an ONNX file")


def require_known_code(run: Run, config_dir: str | Path | None) -> None:
    targets = [part.target for part in run.components.values()]
    components.require_declared([*targets, run.request.dataset.target], config_dir)


def write_model(choice: Choice, rule: str, request: Request, output: Path, tables: Sequence[Table] = ()) -> None:
    """`tables` go on the card."""
    record, run = choice.record, choice.record.run
    built = run.changed({"precision": "fp32"}) if output.suffix == ".onnx" else run
    model = _model(built.requested(request), weights_of(choice, request))
    scores = dict(zip(("/".join(part) for part in record.parts), record.accuracy[choice.evaluation], strict=True))
    depth = f", 16-bit files read as {run.bits}-bit" if run.bits and run.bits < 16 else ""
    resizing = RESIZINGS[run.resize].text.format(size=model.size)
    preprocessing = f"upright RGB on white{depth}, {resizing}, scaled to 0 to 1"
    origin = {"run": run.id, "method": run.method, "step": choice.step, "selection": rule, "accuracy": scores}
    if output.suffix == ".onnx":
        texts = {"classes": json.dumps(model.classes), "preprocessing": preprocessing, "origin": json.dumps(origin)}
        save_onnx(model, output, texts)
    else:
        header = {
            "format": FORMAT,
            "classes": model.classes,
            "preprocessing": preprocessing,
            "run": model.run.requested(Request(threads=request.threads)).to_dict(),
            "origin": origin,
            "environment": record.environment,
        }
        save_weights(output, snapshot(model), {"dgbench": json.dumps(header)})
    write_bytes(card_path(output), card(choice, output, preprocessing, tables).encode())


def export_model(
    results: str | Path = store.RESULTS_DIR,
    output: str | Path = "model.safetensors",
    where: dict[str, Any] | None = None,
    selection: str | None = None,
    force: bool = False,
    config_dir: str | Path | None = None,
) -> Path:
    """`where` names the run, as in {"algorithm": "erm", "target": "none"}. The rule chooses its draw and step."""
    output, where = Path(output), dict(where or {})
    require_writable(output, force)
    places = places_of(where)
    choice, rule = find_choice(results, where, selection, current_data(places, config_dir))
    run = choice.record.run
    require_known_code(run, config_dir)
    write_model(choice, rule, moved(run.request, places), output)
    say(f"Wrote {output} and {card_path(output)}: {run}, step {choice.step}, chosen by the {rule} rule")
    return output
