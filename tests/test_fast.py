"""The short protocol, and its random convolutions."""

import numpy as np
import pytest
import torch
from scipy.ndimage import correlate
from support import ALGORITHMS, folder, make_tree

import dgbench
from dgbench.keys import Training
from dgbench.pipeline.augment import augment, plan
from dgbench.pipeline.parameters import Augmentation
from dgbench.selection import validation
from dgbench.study.expand import expand
from dgbench.training.model import CPU


def test_no_draw_trains_on_more_than_a_twentieth_of_domainbeds_images():
    for run in expand(["draw=range(9)"], "fast", outline=True).runs:
        assert run.training.steps * run.training.batch_size * len(run.sources) <= 24_000
        assert run.backbone.options["model"] == "resnet50.tv_in1k"


@pytest.mark.parametrize(
    ("words", "warm_up", "evaluated"),
    [("steps=50", 5, [49]), ("steps=1", 1, [0]), ("steps=9 warmup_steps=7 eval_every=4", 7, [0, 4, 8])],
)
def test_its_parts_scale_with_the_steps_unless_they_are_given(words, warm_up, evaluated):
    (record,) = dgbench.run_study("protocol=fast", "target=rot0", *words.split())
    assert record.run.training.warmup_steps == warm_up and record.steps == evaluated


def test_it_learns_own_data_in_a_table_of_its_own():
    make_tree("own", images=10)
    words = (*folder()[:4], "target=a", "augment=none")
    (fast,) = dgbench.run_study(*words, "protocol=fast", "steps=60")
    dgbench.run_study(*words, "steps=2")
    assert fast.curve("a", "in") == [1.0]
    assert set(dgbench.table().protocol) == {"fast", "domainbed"} and "protocol fast" in dgbench.report()


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_method_learns_under_it(name):
    (record,) = dgbench.run_study("protocol=fast", f"algorithm={name}", "target=rot20", "steps=200")
    assert validation(record)[-1] > 0.5


def test_a_random_convolution_is_each_images_own():
    random, shapes = np.random.default_rng(0), np.full((40, 2), 8)
    canvas = random.integers(256, size=(40, 8, 8, 3), dtype=np.uint8)
    drawn = Augmentation(random_conv=0.5).draw(shapes, 8, random)
    assert 10 < (drawn.blend > 0).sum() < 30
    for image, kernel, blend, found in zip(
        canvas,
        drawn.kernel,
        drawn.blend,
        augment(torch.from_numpy(canvas), plan(8, shapes, drawn, 8, 3, CPU)),
        strict=True,
    ):
        x = image.transpose(2, 0, 1) / 255
        output = np.stack([correlate(x, weights, mode="nearest")[1] for weights in kernel])
        output = (output - output.min((1, 2), keepdims=True)) / np.ptp(output, (1, 2), keepdims=True)
        np.testing.assert_allclose(found, (1 - blend) * x + blend * output, atol=1e-5)


@pytest.mark.parametrize("every", [None, 1, 3, 7])
def test_evaluations_are_counted_as_they_happen(every):
    for training in (Training(steps=steps, eval_every=every) for steps in range(1, 16)):
        assert training.evaluations == sum(map(training.evaluates, range(training.steps)))
