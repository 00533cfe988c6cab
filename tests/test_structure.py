"""Imports go one way, and the package works away from its checkout."""

import ast
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import ALGORITHMS, ROOT, SHORT, made_up

ABOVE = ("study", "reporting", "config", "observers", "launchers")
FORBIDDEN = {
    "algorithms": (*ABOVE, "training", "adaptation", "averaging", "store", "speed"),
    "averaging": (*ABOVE, "training", "store"),
    "backbones": (*ABOVE, "algorithms", "datasets", "pipeline", "training", "speed"),
    "datasets": (*ABOVE, "algorithms", "training", "pipeline", "backbones"),
    "pipeline": (*ABOVE, "algorithms", "training"),
    "training": (*ABOVE, "adaptation", "store", *(f"algorithms.{name}" for name in ALGORITHMS)),
    "observers": ("study", "reporting", "config"),
    "launchers": ("study", "training", "store", "run"),
    "reporting": ("training", "study", "config", "algorithms", "backbones", "pipeline"),
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (f"{prefix}{alias.name}." for alias in node.names)


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_go_one_way(package):
    banned = ("hydra.", "omegaconf.", *(f"dgbench.{name}." for name in FORBIDDEN[package]))
    found = {(path.name, name) for path in (ROOT / "dgbench" / package).glob("*.py") for name in imports(path)}
    assert found and not [entry for entry in found if entry[1].startswith(banned)]


def test_one_adapter_holds_the_private_names_of_dependencies():
    def is_private(name):
        return name.startswith("_") and not name.endswith("__") and name not in ("_replace", "_asdict", "_fields")

    users = set()
    for path in (ROOT / "dgbench").rglob("*.py"):
        names = [part for name in imports(path) for part in name.split(".")]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self":
                names.append(node.attr)
        if any(map(is_private, names)):
            users.add(path.name)
    assert users == {"torch_private.py"}


def test_datasets_import_no_torch():
    code = "import sys, dgbench.datasets.dataset, dgbench.datasets.folder; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_reports_status_and_help_import_no_torch():
    made_up(0.5).save()
    code = """
import contextlib, sys
from dgbench.cli import main
for words in (["--help"], ["status", "runs"], ["report", "runs"], ["report", "runs", "--format", "html"]):
    with contextlib.suppress(SystemExit):
        main(words)
print("torch" in sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert output.endswith("False\n") and all(part in output for part in ("groupdro", "1 done", "50.0", "<html"))


@pytest.mark.slow
def test_a_wheel_runs_in_an_empty_folder(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", str(ROOT)]
    subprocess.run(build, check=True, capture_output=True)
    zipfile.ZipFile(next(Path("dist").glob("*.whl"))).extractall("site")
    Path("empty").mkdir()
    code = "from dgbench import cli, places; print(places.config_dirs())\n"
    code += "cli.main(); cli.main(['report', '-o', 'report.html'])"
    command = [sys.executable, "-c", code, "-cn", "demo", "algorithm=erm", "seed=0", *SHORT]
    result = subprocess.run(
        command, cwd="empty", env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, capture_output=True, text=True
    )
    assert result.returncode == 0 and str(tmp_path / "site/dgbench/sweeps") in result.stdout, result.stderr


def test_links_in_the_docs_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("results/published/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links and not [(page.name, link) for page, link in links if not (page.parent / link).exists()]
