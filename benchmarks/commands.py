"""Every command and Python call, on a small and a large input. Run this on an idle machine.

A command is timed as a whole process. A call is timed on its second use in one process, so without imports.
"""

import argparse
import shlex
import shutil
import tempfile
from pathlib import Path

from speed import DGBENCH, in_child, timed

from dgbench.keys import Request
from dgbench.places import data_dir

SMALL = "dataset=folder dataset.path=few dataset.image_size=32 backbone=cnn steps=2"
LARGE = "dataset=pacs dataset.image_size=32 backbone=cnn steps=2"
RESNET = "dataset=folder dataset.path=few backbone=resnet50 backbone.pretrained=false steps=1 batch_size=1"
SETUP = [
    "algorithm=erm,irm steps=5 seed=0,1,2 results_dir=small",
    f"{SMALL} target=photo results_dir=cnn",
    f"{RESNET} target=photo results_dir=resnet",
]
RUNS, IMAGES, MODELS = "24 and 10,800 runs", "100 and 9,991 images", "`cnn` and ResNet-50, on 100 images"
# What is timed, its inputs, and its words for each.
COMMANDS = [
    ("download --from", "PACS, from a folder", None, "download pacs --from {pacs}"),
    ("audit", f"{IMAGES}, never seen", f"audit {SMALL} cache_dir=empty", f"audit {LARGE}"),
    ("KEY=VALUE", f"Four runs of 2 steps on {IMAGES}", f"{SMALL} results_dir=a", f"{LARGE} results_dir=b"),
    ("plan", "72 and 4,320 runs of `cnn`", "plan -cn demo", "plan -cn domainbed backbone=cnn dataset.image_size=32"),
    ("status", RUNS, "status small", "status ours"),
    ("runs", RUNS, "runs small", "runs ours"),
    ("report", RUNS, "report small", "report ours"),
    ("report -o FILE.tex", RUNS, "report small -o r.tex", "report ours -o r.tex"),
    ("report -o FILE.html", RUNS, "report small -o r.html", "report ours -o r.html"),
    ("export", MODELS, "export cnn -o cnn.safetensors", "export resnet -o resnet.safetensors"),
    ("export -o FILE.onnx", MODELS, "export cnn -o cnn.onnx", "export resnet -o resnet.onnx"),
    ("final", f"2 steps on {IMAGES}", "final a -o a.safetensors", "final b -o b.safetensors"),
    ("predict", f"`cnn` on {IMAGES}", "predict cnn.safetensors few", "predict cnn.safetensors data/PACS"),
    ("cache", IMAGES, "cache cache_dir=empty", "cache"),
    ("check", "`erm` and `mldg`", "check algorithm=erm", "check algorithm=mldg"),
]
CALLS = [
    ("run_study", "4 and 400 finished runs", "run_study(*ONE)", "run_study(*ONE, 'seed=range(100)')"),
    ("plan_study", "4 and 400 runs", "plan_study('steps=9')", "plan_study('steps=9', 'seed=range(100)')"),
    *((name, RUNS, f"{name}('small')", f"{name}('ours')") for name in ("load_results", "select", "table", "report")),
    ("list_runs", RUNS, "list_runs('small')", "list_runs('ours')"),
    ("load_predictions", f"Four runs on {IMAGES}", "load_predictions('a')", "load_predictions('b')"),
    ("export_model", MODELS, *(f"export_model('{name}', 'm.safetensors', force=True)" for name in ("cnn", "resnet"))),
    (
        "final_model",
        f"Trained already, on {IMAGES}",
        *(f"final_model('{n}', 'm.safetensors', force=True)" for n in "ab"),
    ),
    ("load_model", MODELS, "load_model('cnn.safetensors')", "load_model('resnet.safetensors')"),
]
SECOND_USE = """
import os, timeit
from dgbench import *
os.chdir({folder!r})
os.environ |= {environment!r}
ONE = "steps=1", "batch_size=2", "workers=1", "results_dir=one"
for call in {calls!r}:
    print(timeit.repeat(call, "import gc; gc.enable()", number=1, repeat=2, globals=globals())[1])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pacs", type=Path, default=data_dir(Request()) / "PACS", help="default: %(default)s")
    pacs = parser.parse_args().pacs.absolute()
    with tempfile.TemporaryDirectory() as scratch:
        folder, environment = Path(scratch), {f"DGBENCH_{n.upper()}_DIR": f"{scratch}/{n}" for n in ("cache", "data")}

        def seconds(words: str) -> float:
            words = words.format(pacs=shlex.quote(str(pacs)))
            return timed([*DGBENCH, *shlex.split(words)], folder, environment).seconds

        for file in sorted(pacs.glob("*/*/*"))[::100]:
            (copy := folder / "few" / file.relative_to(pacs)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
        in_child(f"from overhead import *; write_studies({folder!r})")
        for words in SETUP:
            seconds(words)
        print("| What | Inputs | Small (s) | Large (s) |\n|:--|:--|--:|--:|")
        for name, inputs, *sizes in COMMANDS:
            cells = [f"{seconds(words):.1f}" if words else "–" for words in sizes]
            print(f"| `dgbench {name}` | {inputs} | {' | '.join(cells)} |", flush=True)
        calls = [call for _, _, *sizes in CALLS for call in sizes]
        times = iter(in_child(SECOND_USE.format(folder=scratch, environment=environment, calls=calls)).split())
        for name, inputs, *_ in CALLS:
            print(f"| `{name}()` | {inputs} | {float(next(times)):.2f} | {float(next(times)):.2f} |")


if __name__ == "__main__":
    main()
