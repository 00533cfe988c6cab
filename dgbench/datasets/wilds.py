"""Camelyon17 and iWildCam, from the metadata that WILDS (Koh et al., ICML 2021) ships with them."""

import os
from pathlib import Path

import pandas as pd

from dgbench.errors import require, some


def _metadata(folder: str, columns: list[str]) -> pd.DataFrame:
    file = Path(folder, "metadata.csv")
    require(file.is_file(), f"{folder} has no metadata.csv")
    table = pd.read_csv(file, dtype=str, keep_default_na=False)
    require(set(columns) <= set(table), f"{file} lacks the columns {some(sorted(set(columns) - set(table)))}")
    return table


def camelyon17(path: str) -> pd.DataFrame:
    table = _metadata(path, ["patient", "node", "x_coord", "y_coord", "tumor", "center", "split"])
    slide = "patient_" + table.patient + "_node_" + table.node
    name = slide + "/patch_" + slide + "_x_" + table.x_coord + "_y_" + table.y_coord + ".png"
    return pd.DataFrame(
        {
            "path": os.path.join(path, "patches", "") + name,
            "domain": "center" + table.center,
            "label": table.tumor.map({"0": "normal", "1": "tumor"}),
            "split": table.split.map({"0": "train", "1": "val"}),
        }
    )


def iwildcam(path: str) -> pd.DataFrame:
    """WILDS scores all its validation cameras together, and all its test cameras, so each set is one domain."""
    table = _metadata(path, ["split", "location_remapped", "y", "filename"])
    elsewhere = table.split.map({"val": "validation_cameras", "test": "test_cameras"})
    return pd.DataFrame(
        {
            "path": os.path.join(path, "train", "") + table.filename,
            "domain": elsewhere.fillna("camera" + table.location_remapped),
            "label": table.y,
            "split": table.split.map({"train": "train", "id_val": "val", "id_test": "test"}),
        }
    )
