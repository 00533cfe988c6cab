import weakref

import numpy as np
import pytest
import torch
import torchvision.transforms as T
import torchvision.transforms.functional as TF
from PIL import Image
from scipy.stats import ks_2samp
from support import catalog_of, picture

from dgbench.pipeline.augment import augment, plan
from dgbench.pipeline.cache import open_images
from dgbench.pipeline.parameters import Augmentation
from dgbench.pipeline.views import PixelViews, gathered
from dgbench.training.model import CPU

STRONG = Augmentation(crop=(0.7, 1), flip=0.5, jitter=(0.4, 0.4, 0.4, 0.3), grayscale=0.2, blur=0.5, blur_kernel=9)
ADJUST = (TF.adjust_brightness, TF.adjust_contrast, TF.adjust_saturation, TF.adjust_hue)


def by_torchvision(image, drawn, index, size, kernel):
    x = TF.resized_crop(TF.to_tensor(image), *drawn.box[index].astype(int).tolist(), [size, size], antialias=True)
    x = TF.hflip(x) if drawn.flip[index] else x
    for kind in drawn.order[index]:
        x = ADJUST[kind](x, float(drawn.jitter[index, kind]))
    x = TF.rgb_to_grayscale(x, 3) if drawn.gray[index] else x
    return TF.gaussian_blur(x, kernel, float(drawn.sigma[index])) if drawn.sigma[index] else x


@pytest.mark.parametrize(
    "recipe", [STRONG, Augmentation(crop=(0.1, 1)), Augmentation(flip=0.5), Augmentation(jitter=(0, 0, 0, 0.5))]
)
def test_equal_parameters_give_torchvisions_pixels(recipe):
    random = np.random.default_rng(0)
    shapes = random.integers(8, 49, (96, 2))
    images = [random.integers(0, 256, (*shape, 3), dtype=np.uint8) for shape in shapes]
    images[0][:], images[1][:], images[2][..., 1:] = 0, 255, images[2][..., :1]  # black, white and gray have no hue
    canvas = random.integers(0, 256, (96, 48, 48, 3), dtype=np.uint8)  # what lies outside an image must not show
    for place, image in zip(canvas, images, strict=True):
        place[: len(image), : image.shape[1]] = image
    drawn = recipe.draw(shapes, 24, random)
    result = augment(torch.from_numpy(canvas), plan(48, shapes, drawn, 24, 9, CPU))
    expected = torch.stack([by_torchvision(image, drawn, index, 24, 9) for index, image in enumerate(images)])
    torch.testing.assert_close(result, expected, atol=2e-5, rtol=0)


@pytest.mark.parametrize("shape", [(227, 227), (375, 500), (4900, 6500), (300, 40), (18, 18), (100, 180)])
def test_crops_follow_torchvisions_distribution(shape):
    torch.manual_seed(0)
    blank = torch.zeros(1).expand(3, *shape)
    theirs = np.array([T.RandomResizedCrop.get_params(blank, (0.7, 1), (3 / 4, 4 / 3)) for _ in range(1500)])
    ours = STRONG.draw(np.tile(shape, (1500, 1)), 224, np.random.default_rng(0)).box
    assert min(ks_2samp(ours[:, column], theirs[:, column]).pvalue for column in range(4)) > 1e-3


def test_colour_parameters_follow_torchvisions_distribution():
    torch.manual_seed(0)
    jitter, count = T.ColorJitter(0.4, 0.4, 0.4, 0.3), 3000
    theirs = [
        T.ColorJitter.get_params(jitter.brightness, jitter.contrast, jitter.saturation, jitter.hue)
        for _ in range(count)
    ]
    ours = STRONG.draw(np.full((count, 2), 99), 224, np.random.default_rng(0))
    for kind in range(4):
        assert ks_2samp(ours.jitter[:, kind], [drawn[1 + kind] for drawn in theirs]).pvalue > 1e-3
    orders = np.unique(ours.order, axis=0, return_counts=True)[1]
    assert len(orders) == 24 and orders.min() > count / 24 * 0.7
    assert [ours.flip.mean(), ours.gray.mean(), (ours.sigma > 0).mean()] == pytest.approx([0.5, 0.2, 0.5], abs=0.03)
    assert ks_2samp(ours.sigma[ours.sigma > 0], [T.GaussianBlur.get_params(0.1, 2) for _ in range(count)]).pvalue > 1e-3


def test_zoom_equals_enlarging_and_cropping():
    image, shapes = np.array(picture(0, size=(32, 32))), np.full((20, 2), 32)
    drawn = Augmentation(zoom=1.125).draw(shapes, 32, np.random.default_rng(0))
    result = augment(torch.from_numpy(image).expand(20, -1, -1, -1), plan(32, shapes, drawn, 32, 9, CPU))
    assert 0 < (drawn.box[:, 2] == 32).sum() < 20
    for x, (top, left, height, _) in zip(result, drawn.box, strict=True):
        side = round(32 * 32 / height)
        expected = TF.crop(
            TF.resize(TF.to_tensor(image), [side, side]), round(top * side / 32), round(left * side / 32), 32, 32
        )
        torch.testing.assert_close(x[:, 1:-1, 1:-1], expected[:, 1:-1, 1:-1], atol=1e-5, rtol=0)


def test_any_size_is_scored_exactly_and_cropped_in_the_right_place(tmp_path):
    shapes = [(18, 18), (227, 227), (90, 700), (1200, 300), (4900, 6500)]
    for number, (height, width) in enumerate(shapes):
        # Red grows downwards and green to the right, so a crop's colours say where it was taken.
        down, right = Image.linear_gradient("L"), Image.linear_gradient("L").transpose(Image.Transpose.TRANSPOSE)
        image = Image.merge("RGB", [down, right, picture(number, size=(256, 256)).getchannel(0)]).resize(
            (width, height)
        )
        (tmp_path / f"own/a/{number % 2}").mkdir(parents=True, exist_ok=True)
        image.save(f"own/a/{number % 2}/{number}.jpg", quality=95)
    catalog = catalog_of("dataset=folder", "dataset.path=own", "target=none")
    images, recipe, rows = open_images(catalog, 224, tmp_path / "cache"), Augmentation(crop=(0.7, 1)), np.arange(5)
    views = PixelViews(images, 224, {"ordinary": recipe}, torch.device("cpu"))
    originals = [Image.open(path) for path in catalog.table.path]
    boxes = recipe.draw(np.array([image.size[::-1] for image in originals]), 224, np.random.default_rng(1)).box
    crops = views.augmented("ordinary", rows, np.random.default_rng(1))
    for image, plain, crop, box in zip(originals, views.plain(rows), crops, boxes, strict=True):
        assert torch.equal(plain, TF.to_tensor(T.Resize((224, 224))(image)))
        expected = TF.to_tensor(TF.resized_crop(image, *box.astype(int).tolist(), [224, 224]))
        assert (crop - expected)[:2].abs().mean() < 1 / 255


def test_gathering_holds_no_earlier_piece():
    """Held, they make the heap grow with every batch."""
    whole, alive = torch.arange(20.0).view(10, 2), weakref.WeakValueDictionary()

    def pieces():
        for start in range(0, 10, 3):
            assert len(alive) <= 1
            alive[start] = piece = whole[start : start + 3].clone()
            yield piece

    assert torch.equal(gathered(pieces(), 10), whole)
