"""Published numbers beside dgbench's, from the records in results/published. With --run, they are trained anew."""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import dgbench

PUBLISHED = Path(__file__).parent.parent / "results/published"
IRM, DOMAINBED = "Arjovsky et al., 2019", "Gulrajani and Lopez-Paz, 2021"


class Figure(NamedTuple):
    title: str
    published: str  # with its spread, if one was given
    source: str
    study: str
    command: str
    target: str = "average"
    short: str = ""  # how the run falls short of the published one


def colored(name: str, published: str, source: str) -> Figure:
    command = f"dataset=colored_mnist_irm target=flipped algorithm={name.replace('-', '').lower()}"
    return Figure(f"ColoredMNIST, {name}", published, source, "colored_mnist_irm", command, "flipped")


SHORT_CNN = "dataset=colored_mnist steps=501 eval_every=null"
FIGURES = [
    colored("ERM", "17.1 ± 0.6", IRM),
    colored("IRM", "66.9 ± 2.5", IRM),
    colored("V-REx", "68.6 ± 1.2", "Krueger et al., 2021 (second-hand)"),
    *(
        Figure(
            f"DomainBed's ColoredMNIST, ERM, {name}",
            value,
            DOMAINBED,
            "colored_mnist",
            SHORT_CNN,
            name,
            "501 of 5,001 steps",
        )
        for name, value in {"agree90": "71.7", "agree80": "72.9", "flipped": "10.0"}.items()
    ),
    Figure(
        "PACS, zero-shot CLIP",
        "96.2",
        "Shu et al., 2023 (second-hand)",
        "pacs_zeroshot_clip",
        "dataset=pacs algorithm=zeroshot seed=0,1,2",
    ),
    Figure(
        "PACS, CLIPood",
        "97.3",
        "Shu et al., 2023 (second-hand)",
        "pacs_frozen_clip",
        "-cn quick backbone=clip_b16 head=text augment=none algorithm=clipood",
        short="frozen features",
    ),
    Figure("PACS, ERM, ResNet-50", "85.5", DOMAINBED, "pacs_fast", "-cn fast", short="5% of the images"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the figures' titles; default: all")
    parser.add_argument("--run", action="store_true", help="train into results/reproduce, which takes hours on a CPU")
    arguments = parser.parse_args()
    lines = ["| Figure | Published | dgbench | Seeds | Gap | Source | Command |", "|:--|--:|--:|--:|--:|:--|:--|"]
    for figure in FIGURES:
        if arguments.names and not any(name in figure.title for name in arguments.names):
            continue
        folder, words = PUBLISHED / figure.study, shlex.split(figure.command)
        if arguments.run:
            folder = Path("results/reproduce", figure.study)
            command = [sys.executable, "-m", "dgbench", *words, "download=true", f"results_dir={folder}"]
            subprocess.run(command, check=True, stdout=sys.stderr)
        method = next((word.partition("=")[2] for word in words if word.startswith("algorithm=")), "erm")
        cell = dgbench.table(folder, where={"algorithm": method}).set_index("target").loc[figure.target]
        title = f"{figure.title} ({figure.short})" if figure.short else figure.title
        numbers = f"{cell['mean']:.1f} | {cell.n} | {cell['mean'] - float(figure.published.split()[0]):+z.1f}"
        lines.append(f"| {title} | {figure.published} | {numbers} | {figure.source} | `dgbench {figure.command}` |")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
