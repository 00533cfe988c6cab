"""Office-Caltech-10 with two more domains: its amazon photos as outlines, and in flat colours.

Its own domains are all photos, so they cannot tell how a recipe bears a change of style.
Usage: python benchmarks/restyle.py OFFICE_CALTECH OUTPUT
"""

import shutil
import sys
from pathlib import Path

from PIL import Image, ImageFilter, ImageOps


def outlines(image: Image.Image) -> Image.Image:
    return ImageOps.autocontrast(image.convert("L").filter(ImageFilter.SMOOTH).filter(ImageFilter.CONTOUR), cutoff=2)


def flat(image: Image.Image) -> Image.Image:
    return image.filter(ImageFilter.MedianFilter(7)).quantize(4).convert("RGB").filter(ImageFilter.EDGE_ENHANCE)


def main(source: Path, output: Path) -> None:
    for domain in ("Caltech", "amazon", "dslr", "webcam"):
        shutil.copytree(source / domain, output / domain)
    for path in sorted((source / "amazon").glob("*/*.jpg")):
        image = Image.open(path).convert("RGB").resize((128, 128))
        for style in (outlines, flat):
            folder = output / style.__name__ / path.parent.name
            folder.mkdir(parents=True, exist_ok=True)
            style(image).save(folder / f"{path.stem}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
