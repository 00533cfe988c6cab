"""The command line. Each command imports what it needs, so that the light ones start quickly."""

import argparse
import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgbench.errors import UserError
from dgbench.files import write_bytes
from dgbench.metrics import METRICS
from dgbench.progress import say
from dgbench.selection import RULES
from dgbench.store import RESULTS_DIR

if TYPE_CHECKING:
    from dgbench.config.compose import Composer

FORMATS = {".txt": "text", ".md": "markdown", ".csv": "csv", ".tex": "latex", ".html": "html"}
EXAMPLES = """\
examples:
  dgbench algorithm=irm dataset=pacs             hold out each domain in turn
  dgbench -m algorithm=erm,vrex seed=0,1,2       a sweep, with one table at the end
  dgbench algorithm=irm,vrex seed=auto           add seeds until each is decided against ERM
  dgbench dataset=folder dataset.path=DIR        your own DIR/<domain>/<class>/<image>
  dgbench -cn domainbed hydra/launcher=slurm     a study, on a cluster
  dgbench dataset=pacs --cfg job                 show every key and its value

commands (each has its own --help):
  plan      count a study's runs, and estimate its time and disk
  status    what is done, running, queued and failed
  runs      list stored runs, or delete some
  report    tables and figures from stored runs
  final     train a comparison's winner on every site, and export it
  export    write a trained model to one file
  predict   label images with an exported model
  download  fetch or import a benchmark
  audit     look a dataset over
  cache     list the caches, or remove the unused
  check     test a method on built-in data
"""


def _parser(
    command: str, description: str, overrides: bool = False, folder: bool = False, configs: bool = False
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"dgbench {command}".strip(), description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if folder:
        parser.add_argument(
            "folder", nargs="?", type=Path, default=RESULTS_DIR, metavar="DIR", help="default: %(default)s"
        )
    if overrides or configs:
        parser.add_argument("-cd", "--config-dir", type=Path, metavar="DIR", help="a further folder of configs")
    if overrides:
        parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
        parser.add_argument("-cn", "--config-name", dest="study", metavar="STUDY", help="a study in sweeps/")
        parser.add_argument(
            "-m", "--multirun", action="store_true", help="Hydra's flag for a sweep; it may be left out"
        )
    return parser


def _emit(text: str, output: Path | None = None) -> None:
    if output:
        write_bytes(output, text.encode())
        say(f"Wrote {output}")
    else:
        sys.stdout.write(text)


def _composer(arguments: argparse.Namespace) -> "Composer":
    from dgbench.config.compose import Composer

    return Composer(arguments.overrides, arguments.study, arguments.config_dir)


def _choices() -> str:
    from dgbench.places import builtin, config_dirs

    groups = {name: [place / name for place in config_dirs()] for name in sorted(os.listdir(builtin("conf")))}
    groups["-cn"] = [place for place in config_dirs() if place.name == "sweeps"]
    options = {
        name: sorted({file.stem for place in places for file in place.glob("*.yaml")})
        for name, places in groups.items()
    }
    return "".join(f"\n  {name:10}{' '.join(names)}" for name, names in options.items() if names)


def train(words: list[str]) -> None:
    parser = _parser("", "Train and compare domain-generalization methods.", overrides=True)
    parser.epilog = f"{EXAMPLES}\nchoices:{_choices()}"
    parser.add_argument("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config instead of running")
    parser.add_argument("--resolve", action="store_true", help="with --cfg, resolve Hydra's own keys too")
    parser.add_argument("-p", "--package", help="with --cfg, print only this part")
    parser.add_argument(
        "-i", "--info", nargs="?", const="all", metavar="PART", help="Hydra's defaults, searchpath, ..."
    )
    parser.add_argument("-sc", "--shell-completion", action="store_true", help='eval "$(dgbench -sc install=bash)"')
    parser.add_argument("--version", action="store_true", help="print dgbench's version, and Hydra's")
    arguments = parser.parse_intermixed_args(words)
    if arguments.resolve and not arguments.cfg:
        parser.error("--resolve needs --cfg")
    if arguments.version:
        from importlib.metadata import version

        return print(f"dgbench {version('dgbench')} (Hydra {version('hydra-core')})")
    if arguments.info or arguments.shell_completion:
        from dgbench.config.loader import hand_over

        return hand_over(words)
    if arguments.cfg:
        from dgbench.config.show import as_yaml

        return _emit(as_yaml(_composer(arguments), arguments.cfg, arguments.package, arguments.resolve))
    from dgbench.reporting.api import closing_tables
    from dgbench.study.expand import expand

    study = expand(arguments.overrides, arguments.study, config_dir=arguments.config_dir)
    from dgbench.study.launch import carry_out, check_finished

    records = carry_out(study, arguments.multirun)
    _emit(closing_tables(records, study.runs[0].request))
    check_finished(study, records)


def plan(words: list[str]) -> None:
    parser = _parser("plan", "Count a study's runs, and estimate time and disk from a short probe.", overrides=True)
    arguments = parser.parse_intermixed_args(words)
    from dgbench.study.plan import plan_study

    print(plan_study(*arguments.overrides, study=arguments.study, config_dir=arguments.config_dir))


def status(words: list[str]) -> None:
    arguments = _parser("status", "What is done, running, queued and failed.", folder=True).parse_args(words)
    from dgbench.study.status import status

    print(status(arguments.folder))


def _folders_and_keys(
    parser: argparse.ArgumentParser, words: list[str], several: bool = False
) -> tuple[argparse.Namespace, list[str], dict[str, Any]]:
    metavar = "[DIR...] KEY=VALUE" if several else "[DIR] KEY=VALUE"
    parser.add_argument("words", nargs="*", metavar=metavar, help=f"results (default: {RESULTS_DIR}), and which runs")
    arguments = parser.parse_intermixed_args(words)
    folders = [word for word in arguments.words if "=" not in word or os.path.exists(word)]
    pairs = [word.split("=", 1) for word in arguments.words if word not in folders]
    if len(where := dict(pairs)) < len(pairs):
        parser.error("give each key once, with commas between its values")
    folders += [where.pop("results_dir")] if "results_dir" in where else []
    if len(folders) > 1 and not several:
        parser.error("give one results folder, then KEY=VALUE")
    return arguments, folders or [RESULTS_DIR], where


def runs(words: list[str]) -> None:
    parser = _parser("runs", "List runs with their state, score, size and folder.")
    parser.add_argument("--delete", action="store_true", help="show them, ask, and remove them")
    parser.add_argument("--yes", action="store_true", help="with --delete, do not ask")
    arguments, (folder,), where = _folders_and_keys(parser, words)
    from dgbench.runs import as_text, delete_runs, list_runs

    def agreed(listing: str) -> bool:
        print(listing if arguments.yes else f"{listing}\nRemove these? [y/N] ", flush=True)
        return arguments.yes or sys.stdin.readline().strip().lower() in ("y", "yes")

    if arguments.delete:
        delete_runs(folder, where, agreed)
    else:
        print(as_text(list_runs(folder, where)))


def report(words: list[str]) -> None:
    parser = _parser("report", "Tables and figures from dgbench's or DomainBed's runs.")
    parser.add_argument("--selection", choices=RULES, help="default: the protocol's rule")
    parser.add_argument("--metric", choices=METRICS, help="score the chosen steps by this; default: the runs' own")
    parser.add_argument("--baseline", metavar="ROW", help="the row that the others are compared with; default: erm")
    parser.add_argument("--margin", type=float, help="in points, for the verdict `equivalent`; default: the runs' own")
    parser.add_argument("--format", choices=FORMATS.values(), help="default: by the output's suffix, else text")
    parser.add_argument(
        "--table",
        action="append",
        metavar="NAME",
        help="generalization, summary, comparison, metrics, sites, hyperparameters, time, adaptation or robustness",
    )
    parser.add_argument("--ddof", type=int, choices=[0, 1], default=1, help="0 gives DomainBed's standard errors")
    parser.add_argument("--tune", action="append", default=[], metavar="KEY", help="choose this setting by the rule")
    parser.add_argument("--published", action="store_true", help="add the published rows")
    parser.add_argument("--figures", type=Path, metavar="DIR", help="also write the figures there, as PDF")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE")
    as_options = [f"--{word}" if word.startswith(("margin=", "selection=")) else word for word in words]
    arguments, folders, where = _folders_and_keys(parser, as_options, several=True)
    from dgbench.reporting.api import report

    form = arguments.format or FORMATS.get(arguments.output and arguments.output.suffix, "text")
    names = ("selection", "metric", "baseline", "margin", "ddof", "tune", "published", "figures")
    options = {name: getattr(arguments, name) for name in names}
    _emit(report(folders, format=form, tables=arguments.table, where=where, **options), arguments.output)


def _model_parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = _parser(command, description, configs=True)
    parser.add_argument("-o", "--output", type=Path, default="model.safetensors", metavar="FILE", help="or FILE.onnx")
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
    return parser


def export(words: list[str]) -> None:
    parser = _model_parser("export", "Write a trained model, with its classes and preprocessing, to one file.")
    parser.add_argument("--selection", choices=RULES, help="default: the protocol's rule")
    arguments, (folder,), where = _folders_and_keys(parser, words)
    from dgbench.export import export_model

    export_model(folder, arguments.output, where, arguments.selection, arguments.force, arguments.config_dir)


def final(words: list[str]) -> None:
    parser = _model_parser("final", "Train a comparison's winner on every image of every site, and export it.")
    parser.add_argument("--unlock", action="store_true", help="train on the test sites too")
    arguments, (folder,), where = _folders_and_keys(parser, words)
    from dgbench.final import final_model

    final_model(folder, arguments.output, where, arguments.unlock, arguments.force, arguments.config_dir)


def cache(words: list[str]) -> None:
    parser = _parser("cache", "List the caches of images and features.")
    parser.add_argument("place", nargs="?", metavar="cache_dir=DIR")
    parser.add_argument("--clean", action="store_true", help="remove the unused")
    parser.add_argument("--days", type=float, default=30, help="without use, that make a cache unused; default: 30")
    arguments = parser.parse_args(words)
    from dgbench.caches import caches
    from dgbench.keys import Request
    from dgbench.places import cache_dir

    root = cache_dir(Request(cache_dir=arguments.place and arguments.place.removeprefix("cache_dir=")))
    print(caches(root, arguments.clean, arguments.days))


def predict(words: list[str]) -> None:
    parser = _parser("predict", "Label images with an exported model, as CSV.", configs=True)
    parser.add_argument("model", type=Path, metavar="MODEL")
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGES", help="files, or folders to search")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--bits", type=int, help="how many bits the 16-bit files use; default: as in training")
    parser.add_argument("--probabilities", action="store_true", help="add a column for each class")
    parser.add_argument("--skip-damaged", action="store_true", help="leave out files that cannot be read")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE")
    arguments = parser.parse_args(words)
    from dgbench.deployed import load_model
    from dgbench.reporting.render import to_csv

    model = load_model(arguments.model, arguments.device, arguments.config_dir)
    labels = model.predict(arguments.images, arguments.skip_damaged, arguments.bits, arguments.probabilities)
    _emit(to_csv(labels), arguments.output)


def download(words: list[str]) -> None:
    parser = _parser("download", "Fetch a benchmark, or import a copy, and verify it.", configs=True)
    parser.add_argument("name", metavar="NAME", help="such as pacs")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as data_dir=DIR")
    parser.add_argument("--from", dest="origin", metavar="PLACE", help="an archive, folder or URL to use instead")
    arguments = parser.parse_intermixed_args(words)
    from dgbench.config.compose import Composer
    from dgbench.config.request import single_request
    from dgbench.datasets.download import download
    from dgbench.places import data_dir

    composer = Composer([f"dataset={arguments.name}", *arguments.overrides], None, arguments.config_dir)
    _, request = single_request(composer)
    print(download(request.dataset, data_dir(request), arguments.origin))


def audit(words: list[str]) -> None:
    parser = _parser("audit", "Counts, damaged files, duplicates and contact sheets of a dataset.", overrides=True)
    parser.add_argument(
        "-o", "--output", type=Path, default="results/audit", metavar="DIR", help="default: %(default)s"
    )
    arguments = parser.parse_intermixed_args(words)
    from dgbench.audit import audit

    audit(_composer(arguments), arguments.output)


def check(words: list[str]) -> None:
    arguments = _parser("check", "Test a method on built-in data.", overrides=True).parse_intermixed_args(words)
    from dgbench.check import check

    check(arguments.overrides, arguments.study, arguments.config_dir)


COMMANDS = {
    command.__name__: command
    for command in (plan, status, runs, report, final, export, predict, download, audit, cache, check)
}


def main(words: list[str] | None = None) -> None:
    words = sys.argv[1:] if words is None else words
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a redirected report must not depend on the locale
    try:
        if words and words[0] in COMMANDS:
            COMMANDS[words[0]](words[1:])
        else:
            train(words)
    except BrokenPipeError:  # the reader has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        if os.getenv("HYDRA_FULL_ERROR"):
            raise
        say(f"error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        say("Interrupted. The same command goes on from here.")
        sys.exit(130)
