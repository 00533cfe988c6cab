"""Looking a dataset over before training on it."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageDraw

from dgbench.config.compose import Composed, Composer
from dgbench.config.domains import check_known, roles
from dgbench.config.identity import RunMaker
from dgbench.config.request import make_request, single_request
from dgbench.config.template import Template
from dgbench.datasets import findings
from dgbench.datasets.catalog import Catalog, open_catalog
from dgbench.datasets.dataset import Dataset, cast_of
from dgbench.errors import require, some
from dgbench.files import human_size, write_bytes
from dgbench.pipeline.cache import entry_bytes, open_images
from dgbench.pipeline.parameters import Augmentation
from dgbench.pipeline.views import PixelViews
from dgbench.places import cache_dir, data_dir
from dgbench.reporting.render import to_csv

COLUMNS, TILE = 12, 112
SHEET_ROWS = ("plain", "ordinary", "ordinary", "strong")


def listing(catalog: Catalog) -> pd.DataFrame:
    """A row per file and finding. None of it depends on the seed."""
    table = catalog.table.assign(path=catalog.names, number=catalog.pictures, apart=findings.copies(catalog))
    copies = table[table.duplicated("picture", keep=False) if "image" not in table else table.apart]
    copies = copies.sort_values("number", kind="stable").assign(detail="picture " + copies.picture.str[:8])
    groups, other_modes = table[findings.shared_groups(catalog)], table[table["mode"] != "RGB"]
    found = {
        "unreadable": catalog.damaged.assign(detail=catalog.damaged.fault),
        "left out": pd.DataFrame({"path": catalog.left_out, "detail": "not an image in a class folder"}),
        "truncated": table[table.truncated].assign(detail="read as far as it goes"),
        "not plain RGB": other_modes.assign(detail="mode " + other_modes["mode"]),
        "copies of one picture": copies[copies.apart],
        "copies within one group": copies[~copies.apart],
        "a group in several domains": groups.assign(detail="group " + groups.group),
    }
    return pd.concat([rows.assign(finding=name)[["finding", "path", "detail"]] for name, rows in found.items()])


def contact_sheet(dataset: Dataset, domain: str, augmentations: dict[str, Augmentation]) -> Image.Image:
    """A column per example, spread over the classes; a row per view."""
    catalog, size = dataset.catalog, dataset.config.image_size
    rows = catalog.rows[domain]
    table = catalog.table.iloc[rows[np.linspace(0, len(rows) - 1, min(COLUMNS, len(rows))).astype(int)]]
    views = PixelViews(open_images(replace(catalog, table=table), size, None), size, augmentations, torch.device("cpu"))
    random, shown = np.random.default_rng(0), np.arange(len(table))
    sheet = Image.new("RGB", (60 + len(table) * (TILE + 4), 16 + len(SHEET_ROWS) * (TILE + 4)), "lightgray")
    draw = ImageDraw.Draw(sheet)
    for row, view in enumerate(SHEET_ROWS):
        x = views.plain(shown) if view == "plain" else views.augmented(view, shown, random)
        draw.text((4, 16 + row * (TILE + 4) + TILE // 2), view, "black")
        for column, pixels in enumerate(x.mul(255).round().byte().permute(0, 2, 3, 1).numpy()):
            sheet.paste(Image.fromarray(pixels).resize((TILE, TILE)), (60 + column * (TILE + 4), 16 + row * (TILE + 4)))
    for column, label in enumerate(table.label):
        draw.text((60 + column * (TILE + 4), 2), label[:18], "black")
    return sheet


def _print_folds(dataset: Dataset, template: Template, composed: Composed) -> list[str]:
    """The sizes of each fold. Returns what training would refuse."""
    domains, seed, sizes, faults = dataset.catalog.domains, composed.seeds[0], {}, []
    config = composed.config | ({"target": "none"} if len(domains) == 1 else {})
    check_known(config, [domains])
    maker = RunMaker(template, make_request(composed), dataset)
    for role in roles(config, domains, pairs=False):
        cast = cast_of(maker.run(role, seed, 0))
        fold = dataset.fold(cast)
        faults += dataset.fold_faults(cast)
        sizes[some(role.targets, 2) or "none"] = {
            "training": sum(map(len, fold.training.values())),
            "validation": sum(map(len, fold.validation.values())),
            "test": sum(len(rows) for rows, _ in fold.tested.values()),
            **({"set aside": fold.set_aside} if dataset.config.own else {"leaking": fold.leaked}),
        }
    print(f"Images for each target, with seed {seed}:\n{pd.DataFrame(sizes).T.to_string()}\n")
    return list(dict.fromkeys(faults))


def audit(composer: Composer, output: Path) -> None:
    """Print the findings and write the details. Raises UserError if training would refuse the dataset."""
    composed, request = single_request(composer)
    config, template = request.dataset, Template(composed, request)
    whole = open_catalog(config, data_dir(request), cache_dir(request))
    faults = findings.faults(whole, config)
    require(len(whole.table), "\n".join(faults))
    dataset = Dataset(request, whole)
    catalog, counts = dataset.catalog, findings.class_counts(dataset.catalog)
    folder = output / _file_name(catalog.name)
    print(
        f"{catalog.name}: {len(catalog.table):,} images, {len(catalog.domains)} domains, {len(catalog.classes)} classes"
    )
    print(f"Image cache: {human_size(len(catalog.table) * entry_bytes(config.image_size))}\n")
    totals = pd.concat([counts, counts.sum().to_frame("(total)").T]).rename_axis(columns=None)
    print(totals.to_string(max_rows=70, max_cols=12), end="\n\n")
    write_bytes(
        folder / "counts.csv", to_csv(totals.rename_axis("class").T.rename_axis("domain").reset_index()).encode()
    )
    faults += _print_folds(dataset, template, composed)
    for line in dataset.warnings:
        print(f"warning: {line}")
    found = listing(catalog)
    for name, rows in found.groupby("finding", sort=False):
        print(f"{name}: {len(rows):,}", *(f"  {row.path} ({row.detail})" for row in rows[:10].itertuples()), sep="\n")
    if found.empty:
        print("No damaged files, odd colour modes or duplicates.")
    write_bytes(folder / "findings.csv", to_csv(found).encode())
    views = {
        view: Augmentation(**{"whole_frame": config.own} | values)
        for view, values in composed.config["augment"].items()
    }
    for number, domain in enumerate(catalog.domains):
        contact_sheet(dataset, domain, views).save(folder / f"{number}-{_file_name(domain)}.png")
    print(f"\nAll findings, and a contact sheet per domain: {folder}")
    require(not faults, "\n".join(faults))


def _file_name(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)
