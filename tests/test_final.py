"""From a comparison to a file that runs without dgbench."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image
from support import fold_of, folder, make_tree, picture

import dgbench
from dgbench import store

PRETRAINED = ("backbone.pretrained=false", "dataset.image_size=32")
MODELS = {
    "cnn": (),
    "resnet": ("backbone=resnet18", *PRETRAINED),
    "lora": ("backbone=test_vit", *PRETRAINED, "tune=lora", "lr=0.01"),
    "frozen": ("backbone=resnet18", *PRETRAINED, "protocol=frozen"),
}


def final_records():
    return [record for record in store.read_all(Path("results")) if record.run.training.final_step is not None]


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["digits", "frozen", "fast", "tllib"])
def test_the_winner_trains_on_every_image_for_the_chosen_length(protocol, cli):
    make_tree("own", domains="abcd", images=8)
    cli(*folder(), f"protocol={protocol}", "algorithm=erm,vrex", "test=d", "steps=6", "lr=0.003")
    means = dgbench.table().query("target == 'average'").set_index("algorithm")["mean"]
    before = cli("report").out
    cli("final")
    (record,) = final_records()
    steps = dgbench.select(where={"algorithm": record.run.method}).query("target != 'd'").step
    assert record.run.method == means.idxmax() and record.steps == [steps.median()]
    assert {name: len(rows) for name, rows in fold_of(record.run).training.items()} == dict.fromkeys("abc", 16)
    card = Path("model.safetensors.md").read_text()
    assert all(part in card for part in ("every image of a, b, c", '"cat", "dog"', "16 x 16", "| d | 16 |", "d (test)"))
    assert cli("report").out == before and "exists" in cli("final", fails=True).err
    assert "every image of a, b, c, d" in cli("final", "--unlock", "--force", "algorithm=vrex").err


def test_the_final_model_is_of_the_data_as_it_is_now(cli):
    tree = make_tree("own")
    cli(*folder())
    picture(77).save(tree / "b/cat/new.png")
    assert "repeat the comparison" in cli("final", fails=True).err
    cli(*folder())
    assert "Training it on" in cli("final").err
    assert final_records()[0].run.images == 37
    assert "has been trained on" in cli("final", "-o", "again.safetensors").err


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name == "cnn" else pytest.mark.slow) for name in MODELS]
)
def test_onnx_gives_predicts_labels_and_probabilities_at_any_batch_size(name, cli):
    make_tree("own", classes=("cat", "dög", "=x"))
    cli(*folder(), *MODELS[name], "target=a", "precision=fp32")
    cli("export")
    cli("export", "-o", "model.onnx")
    cli("predict", "model.safetensors", "own/a", "--probabilities", "-o", "labels.csv")
    table, session = pd.read_csv("labels.csv"), onnxruntime.InferenceSession("model.onnx")
    classes, size = (
        json.loads(session.get_modelmeta().custom_metadata_map["classes"]),
        session.get_inputs()[0].shape[-1],
    )
    images = [Image.open(path).resize((size, size), Image.Resampling.BILINEAR) for path in table.path]
    x = np.stack(images).transpose(0, 3, 1, 2).astype(np.float32) / 255
    logits = np.concatenate([session.run(None, {"images": part})[0] for part in np.split(x, [1, 8])])
    assert [classes[index] for index in logits.argmax(1)] == [label.lstrip("'") for label in table.label]
    p = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    np.testing.assert_allclose(table[[f"p_{name}" for name in classes]], p, atol=1e-4)
    assert b"site-packages" not in Path("model.onnx").read_bytes()


@pytest.mark.slow
def test_a_model_that_onnx_would_change_is_refused(cli):
    cli("algorithm=arm", "target=rot0", "steps=2")
    assert ".safetensors" in cli("export", "-o", "model.onnx", fails=True).err and not Path("model.onnx").exists()
