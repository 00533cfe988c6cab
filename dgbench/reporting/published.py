"""Accuracies from the literature, for orientation. dgbench did not measure them."""

from dgbench.reporting import domainbed_names

NOTE = (
    "Published rows were not measured here. They use ResNet-50 and source selection: 20 draws and 3 seeds in "
    "Gulrajani and Lopez-Paz (ICLR 2021), and a smaller search for swad and miro in Cha et al. (ECCV 2022)."
)
DATASETS = ("pacs", "officehome", "vlcs")
AVERAGES = {
    "erm": (85.5, 66.5, 77.5),
    "groupdro": (84.4, 66.0, 76.7),
    "irm": (83.5, 64.3, 78.5),
    "mldg_first_order": (84.9, 66.8, 77.2),
    "vrex": (84.9, 66.4, 78.3),
    "coral": (86.2, 68.7, 78.8),
    "swad": (88.1, 70.6, 79.1),
    "miro": (85.4, 70.5, 79.0),
    "miro+swad": (88.4, 72.4, 79.6),
}
PACS_DOMAINS = ("art_painting", "cartoon", "photo", "sketch")
PACS = {
    "erm": (84.7, 80.8, 97.2, 79.3),
    "groupdro": (83.5, 79.1, 96.7, 78.3),
    "irm": (84.8, 76.4, 96.7, 76.1),
    "mldg_first_order": (85.5, 80.1, 97.4, 76.6),
    "vrex": (86.0, 79.1, 96.9, 77.7),
    "coral": (88.3, 80.0, 97.5, 78.8),
}


def published_rows(dataset: str) -> dict[str, dict[str, float]]:
    """By algorithm, then by target or "average"."""
    if dataset not in DATASETS:
        return {}
    domains = {name: dict(zip(PACS_DOMAINS, values, strict=True)) for name, values in PACS.items() if dataset == "pacs"}
    return {
        name: domains.get(name, {}) | {"average": values[DATASETS.index(dataset)]} for name, values in AVERAGES.items()
    }


FURTHER = ("OCR", "MLDG", "MixStyle", "MIRO", "SWAD", "SAGM", "CLIPood", "EMA", "SMA")
TITLES = {
    name.lower(): name.replace("_", "-") for name in (*domainbed_names.OWN, *FURTHER) if name != "ERMPlusPlus"
} | {
    "mldg_first_order": "MLDG-FO",
    "ermpp": "ERM++",
    "zeroshot": "Zero-shot",
    "wise": "WiSE-FT",
}
DATA_TITLES = {ours: theirs for theirs, (ours, _) in domainbed_names.DATASETS.items()}
DATA_TITLES |= {"resnet18": "ResNet-18", "resnet50": "ResNet-50", "clip_b16": "CLIP ViT-B/16"}


def title_of(label: str) -> str:
    """A row's label, with its method as the literature spells it."""
    method, space, variant = label.partition(" ")
    return (
        " + ".join(TITLES.get(name, name) for name in method.split("+")) + space + variant
        if method.partition("+")[0] in TITLES
        else label
    )
