"""Looking a dataset over before training on it."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageDraw

from dgbench.config.settings import single_request
from dgbench.datasets import findings
from dgbench.datasets.catalog import Catalog, open_catalog
from dgbench.datasets.dataset import Dataset
from dgbench.errors import require
from dgbench.files import human_size, write_bytes
from dgbench.pipeline.cache import entry_type, open_images
from dgbench.pipeline.parameters import Augmentation
from dgbench.pipeline.views import PixelViews
from dgbench.places import cache_dir, data_dir
from dgbench.reporting.render import to_csv

COLUMNS, TILE = 12, 112
SHEET_ROWS = ("plain", "ordinary", "ordinary", "strong")


def listing(dataset: Dataset, kind: str, seed: int) -> pd.DataFrame:
    """A row per file and finding."""
    catalog = dataset.catalog
    table, across = catalog.table, findings.across_domains(catalog, "content").sort_values("content", kind="stable")
    within = findings.across_split(catalog, dataset.split(kind, seed)).sort_values("content", kind="stable")
    groups = findings.across_domains(catalog, "group")
    found = {
        "unreadable": catalog.damaged.assign(detail=catalog.damaged.fault),
        "truncated": table[table.truncated].assign(detail="read as far as it goes"),
        "not plain RGB": table.assign(detail="mode " + table["mode"])[table["mode"] != "RGB"],
        "same image in two domains (leakage)": across.assign(detail="content " + across.content.str[:8]),
        f"same image in both parts of seed {seed}'s split (leakage)": within.assign(
            detail="content " + within.content.str[:8]
        ),
        "same group in two domains (leakage)": groups.assign(detail="group " + groups.group),
    }
    return pd.concat([rows.assign(finding=name)[["finding", "path", "detail"]] for name, rows in found.items()])


def contact_sheet(dataset: Dataset, domain: str, recipes: dict[str, Augmentation]) -> Image.Image:
    """A column per example, spread over the classes; a row per view."""
    catalog, size = dataset.catalog, dataset.config["image_size"]
    rows = catalog.rows[domain]
    table = catalog.table.iloc[rows[np.linspace(0, len(rows) - 1, min(COLUMNS, len(rows))).astype(int)]]
    images = open_images(Catalog(catalog.name, [domain], catalog.classes, table, table[:0]), size, None)
    views, random, shown = (
        PixelViews(images, size, recipes, torch.device("cpu")),
        np.random.default_rng(0),
        np.arange(len(table)),
    )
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


def audit(overrides: list[str], study: str | None, output: Path) -> None:
    """Print the findings and write the details. Raises UserError if training would refuse the dataset."""
    composed, request = single_request(overrides, study)
    config = request["dataset"]
    whole = open_catalog(config, data_dir(request), cache_dir(request))
    dataset = Dataset(request, whole)
    catalog, faults = dataset.catalog, findings.faults(whole, config)
    folder = output / _file_name(catalog.name)
    counts = findings.class_counts(catalog)
    print(
        f"{catalog.name}: {len(catalog.table):,} images, {len(catalog.domains)} domains, {len(catalog.classes)} classes"
    )
    print(f"Image cache: {human_size(len(catalog.table) * entry_type(config['image_size']).itemsize)}\n")
    print(pd.concat([counts, counts.sum().to_frame("(total)").T]).rename_axis(columns=None).to_string(), end="\n\n")
    for line in findings.warnings(catalog):
        print(f"warning: {line}")
    faults += findings.split_faults(
        catalog, dataset.split(composed.config["split"], composed.seeds[0]), catalog.domains
    )
    found = listing(dataset, composed.config["split"], composed.seeds[0])
    for name, rows in found.groupby("finding", sort=False):
        print(f"{name}: {len(rows):,}", *(f"  {row.path} ({row.detail})" for row in rows[:10].itertuples()), sep="\n")
    if found.empty:
        print("No damaged files, odd colour modes or duplicates.")
    write_bytes(folder / "findings.csv", to_csv(found).encode())
    recipes = {view: Augmentation(**values) for view, values in composed.config["augment"].items()}
    for number, domain in enumerate(catalog.domains):
        contact_sheet(dataset, domain, recipes).save(folder / f"{number}-{_file_name(domain)}.png")
    print(f"\nAll findings, and a contact sheet per domain: {folder}")
    require(not faults, "\n".join(faults))


def _file_name(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)
