import io
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, SHORT, folder, made_up, make_tree

import dgbench
from dgbench.reporting.api import NAMES
from dgbench.reporting.domainbed_names import DATASETS
from dgbench.reporting.figures import differences
from dgbench.reporting.published import TITLES
from dgbench.reporting.sheet import View, sheets_of
from dgbench.store import FORMAT

NASTY = ("a_b%c&d#$x$", "<script>alert(1)</script>", "=1+1", "[x]{\\y}^~|*")


def row(value, seeds=(0, 1, 2), **settings):
    return [made_up(value + seed / 100, [target], seed, **settings) for target in "abc" for seed in seeds]


def test_cells_and_averages():
    values = {("a", 0): 0.6, ("a", 1): 0.8, ("b", 0): 0.9, ("b", 1): 0.7}
    records = [made_up(value, [target], seed, domains="ab") for (target, seed), value in values.items()]
    table = pd.read_csv(io.StringIO(dgbench.report(records, format="csv")))
    assert table[["mean", "stderr", "n"]].values.ravel() == pytest.approx([70, 10, 2, 80, 10, 2, 75, 0, 2])
    assert dgbench.table(records, ddof=0).stderr[0] == pytest.approx(10 / 2**0.5)
    assert dgbench.table(records, "metrics").set_index("metric")["mean"]["worst_domain"] == pytest.approx(65)


def test_one_seed_has_no_error():
    assert "± 0.0" not in dgbench.report(row(0.8, [0]) + row(0.7, [0], algorithm="irm"))
    assert dgbench.table(row(0.8, [0])).stderr.isna().all()


@pytest.mark.parametrize(
    "setting", [{"backbone": "mlp"}, {"steps": 20}, {"lr": 0.2}, {"protocol": "frozen"}, {"dataset.digest": "0f"}]
)
def test_different_settings_are_never_pooled(setting):
    table = dgbench.table(row(0.8, [0]) + row(0.6, [1], **setting))
    assert set(table.n) == {1} and not table.duplicated(["backbone", "protocol", "variant", "target"]).any()


def test_each_row_meets_the_erm_of_its_own_settings():
    records = row(0.8) + row(0.6, steps=20) + row(0.81, algorithm="irm") + row(0.65, algorithm="irm", steps=20)
    records += row(0.9, algorithm="vrex", steps=30)
    table = dgbench.table(records, "comparison").set_index("variant")
    assert table.difference.to_dict() == pytest.approx({"steps=10": 1, "steps=20": 5})
    assert "Not compared" in dgbench.report(records)


def test_a_protocols_own_rate_for_erm_still_pairs():
    records = dgbench.run_study("protocol=tllib", "algorithm=erm,vrex", *SHORT)
    assert [record.run.values["lr"] for record in records] == [1e-3, 5e-4]
    assert dgbench.table(records, "comparison")[["algorithm", "variant"]].values.tolist() == [["vrex", ""]]


def test_draws_with_a_pinned_value_are_their_own_row():
    dgbench.run_study(*SHORT, "draw=0,1")
    dgbench.run_study(*SHORT, "draw=0,1", "lr=0.003")  # the default, so draw 0 is shared
    table = dgbench.table()
    assert table.variant.nunique() == 2 and set(table.draws) == {2}


def test_gaps_are_explained():
    records = row(0.8) + row(0.7, [0, 1], algorithm="irm") + row(0.8, draw=1) + [made_up(0.52, algorithm="ocr")]
    records += [
        made_up(0.99, ["b"], algorithm="ocr", state="running"),
        made_up(0.9, algorithm="vrex", precision_used="bf16"),
    ]
    text = " ".join(dgbench.report(records).split())
    for note in (
        "left out: ocr on b",
        "Not run: vrex on b/c, ocr on c",
        "source validation: ocr on a",
        "mixes precisions",
    ):
        assert note in text
    assert "erm: 2 draws, seeds 0,1,2; irm: 1 draw, seeds 0,1" in text and "99.0" not in text
    assert "run with selection=leave-one-out" in " ".join(dgbench.report(records, "leave-one-out").split())


def test_a_cell_that_lost_a_seed_is_marked_and_not_ranked():
    records = row(0.6) + row(0.7, algorithm="vrex") + row(0.9, algorithm="irm")
    records[-1].state = "diverged"
    lines = {
        line.split()[1]: line
        for line in dgbench.report(records, "oracle", "markdown", ["generalization"]).splitlines()
        if "|" in line
    }
    assert lines["irm"].count("†") == 2 and lines["irm"].count("**") == 4 and lines["vrex"].count("**") == 4
    assert dgbench.table(records, "comparison", "oracle").algorithm.tolist() == ["vrex"]


def test_a_damaged_record_is_named_and_a_newer_one_refused(cli):
    records = row(0.8)
    for record in records:
        record.save()
    path = records[0].folder / "run.json"
    whole = path.read_text()
    path.write_text(whole[:50])
    output = cli("report", "runs")
    assert str(path) in output.err and "Unequal" not in output.err and "81.5" in output.out
    path.write_text(whole.replace(f'"format":{FORMAT}', '"format":99'))
    assert "newer dgbench" in cli("report", "runs", fails=True).err


@pytest.mark.parametrize("form", ["text", "markdown", "csv", "latex"])
def test_oracle_and_published_numbers_are_marked(form):
    domains = ("art_painting", "cartoon", "photo", "sketch")
    records = [made_up(0.7, [name], domains=domains, dataset="pacs") for name in domains]
    assert (
        "oracle" in dgbench.report(records, "oracle", form).lower()
        and "oracle" not in dgbench.report(records, format=form).lower()
    )
    lines = [line for line in dgbench.report(records, format=form, published=True).splitlines() if "85.5" in line]
    assert lines and all("published" in line for line in lines)


def test_the_table_across_datasets():
    table = dgbench.table(row(0.8) + row(0.6, dataset="other") + row(0.5, algorithm="irm"), "summary")
    assert table["mean"].tolist() == pytest.approx([61, 81, 71, float("nan"), 51, float("nan")], nan_ok=True)


@pytest.mark.slow
def test_the_printed_command_reruns_the_chosen_run(cli):
    make_tree("my data", domains=("Leeds, UK", "it's", "c"))
    cli(*folder("my data"), "algorithm=irm", "draw=1,2", "target=it's")
    cli(*folder("my data"), "sources=Leeds, UK")
    cli("-cn", "demo", "algorithm=erm,ocr", "algorithm.weight=0.3", "seed=1", *SHORT)
    chosen = dgbench.select()
    assert len(chosen) == 5
    for command in chosen.command:
        assert "1 run: 1 done" in cli(*shlex.split(command)[1:]).err


@pytest.fixture
def nasty():
    return [
        made_up(
            0.6 + number / 10 + seed * number / 100,
            [target],
            seed,
            draw,
            domains=NASTY,
            algorithm=name,
            dataset=NASTY[0],
        )
        for number, name in enumerate(("erm", *NASTY[1:]))
        for target in NASTY
        for seed in range(2)
        for draw in range(2)
    ]


def test_names_stay_text(nasty):
    table = pd.read_csv(io.StringIO(dgbench.report(nasty, format="csv")))
    assert set(table.target) == {NASTY[0], NASTY[1], "'=1+1", NASTY[3], "average"}
    markdown = dgbench.report(nasty, format="markdown", tables=["generalization"])
    assert "<script" not in markdown
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in markdown.splitlines() if line.startswith("|")} == {7}


def wide(dataset, domains, methods=35):
    random = np.random.default_rng(0)
    return [
        made_up(
            0.6 + number % 5 / 50 + random.normal(0, 0.002),
            [target],
            seed,
            domains=domains,
            algorithm=name,
            dataset=dataset,
        )
        for number, name in enumerate(
            [name for name in TITLES if name not in ("ema", "sma", "wise")][-methods + 1 :] + ["erm"], 3
        )
        for target in domains
        for seed in range(3)
    ]


def compiled(tables):
    """The number of floats."""
    Path("paper.tex").write_text(
        f"\\documentclass[twocolumn]{{article}}\\usepackage{{booktabs}}\\begin{{document}}\n{tables}\\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and not re.findall("Overfull.*|Float too large.*", result.stdout), result.stdout[
        -2500:
    ]
    return tables.count(r"\begin{table}")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_fits_a_column_and_a_page(nasty):
    tables = dgbench.report(nasty, format="latex", tables=NAMES)
    assert "protocol domainbed, source selection" in tables and "2 draws, 2 seeds" in tables and compiled(tables)
    records = [record for name, domains in list(DATASETS.values())[:3] for record in wide(name, domains)]
    tables = dgbench.report(records, format="latex", tables=["generalization", "summary"])
    assert compiled(tables) == 4 and all(part in tables for part in ("CausIRL-CORAL", r"$^\uparrow$", r"$^\downarrow$"))
    assert compiled(dgbench.report(records + wide(*DATASETS["DomainNet"]), format="latex"))


@pytest.mark.slow
def test_the_page_is_self_contained_and_the_figures_are_saved(cli):
    make_tree("own", domains=NASTY[::2], classes=("$a^$", "<b>"))
    cli(*folder(), "algorithm=erm,vrex", "seed=0,1", "draw=0,1", "dataset.name=<script>x")
    cli("report", "--output", "report.html", "--figures", "figures")
    page = Path("report.html").read_text()
    assert page.count("<script") == 1 and "&lt;script&gt;x" in page and page.count("<img") == 4
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert [path.read_bytes()[:4] for path in Path("figures").iterdir()] == [b"%PDF"] * 4


@pytest.mark.parametrize(("seeds", "arrows"), [(2, ["<", ">"]), (12, [])])
def test_an_interval_that_leaves_the_figure_ends_in_arrows(seeds, arrows):
    other = [
        made_up(0.7 + seed / 100 + (-1) ** seed / 100, [target], seed, algorithm="irm")
        for target in "abc"
        for seed in range(seeds)
    ]
    (sheet,) = sheets_of(row(0.7, range(seeds)) + other, View())
    (axes,) = differences(sheet).axes
    ends = [line for line in axes.lines if line.get_marker() in ("<", ">")]
    assert [line.get_marker() for line in ends] == arrows
    assert [line.get_xdata()[0] for line in ends] == list(axes.get_xlim())[: len(arrows)]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_the_page_sorts_and_a_cell_leads_to_its_runs(nasty, tmp_path):
    # The policy turns any request into a console error.
    policy = """<meta http-equiv="Content-Security-Policy" content="default-src data: 'unsafe-inline'">"""
    probe = """<script>onload = () => {
      const table = document.querySelector("table"), seen = [[...document.images].every(image => image.naturalWidth)];
      for (const _ of "du") {
        table.rows[0].cells[5].querySelector("button").click();
        seen.push([...table.tBodies[0].rows].map(row => row.cells[5].textContent[0]).join(""));
      }
      table.querySelector("a").click();
      const shown = [...document.querySelectorAll(".cell")].filter(cell => cell.offsetHeight);
      document.title = [...seen, shown.length, /erm on a_b.*runs.[0-9a-f]{20}/s.test(shown[0].textContent)];
    }</script>"""
    page = dgbench.report(nasty, format="html")
    Path("page.html").write_text(page.replace("<head>", f"<head>{policy}{probe}"))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync"
    flags += " --enable-logging=stderr --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}/profile", f"file://{tmp_path}/page.html"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "<title>true,9876,6789,1,true</title>" in result.stdout and "CONSOLE" not in result.stderr


@pytest.mark.parametrize("study", sorted(path.parent.name for path in ROOT.glob("results/published/*/table.md")))
def test_each_published_table_follows_from_its_records(study):
    """Most of these records have format 1, so this also holds later releases to reading it."""
    place = ROOT / "results/published" / study
    assert dgbench.report(place, format="markdown") == (place / "table.md").read_text()


@pytest.mark.parametrize(("weight", "anneal_steps", "flagged"), [(100, 50, True), (100, 0, False), (1, 50, False)])
def test_a_step_from_before_the_penalty_is_flagged(weight, anneal_steps, flagged):
    settings = {"algorithm.penalty_weight": weight, "algorithm.anneal_steps": anneal_steps}
    record = made_up(0.9, algorithm="irm", **settings)
    record.save()
    path = record.folder / "run.json"
    path.write_text(path.read_text().replace(f'"format":{FORMAT}', '"format":1'))
    (trained,) = dgbench.run_study(*SHORT, "algorithm=irm", *(f"{key}={value}" for key, value in settings.items()))
    assert ("before the full penalty began: irm" in dgbench.report([trained])) == flagged
    assert ("before the full penalty began: irm" in dgbench.report("runs")) == flagged


def test_no_figure_that_cannot_occur():
    records = row(0.5, [0, 1]) + row(0.6, [0], algorithm="irm") + row(0.9, [1], algorithm="irm")
    result = dgbench.table(records, "comparison").iloc[0]
    assert (result.low, result.high) == (-100, 100) and pd.isna(result.detectable)
    assert re.search(r"undecided +none", dgbench.report(records))


def test_a_study_ends_with_the_rule_that_was_asked_for(cli):
    assert "oracle" not in cli(*SHORT).out.lower()
    assert "source selection" not in cli(*SHORT, "selection=oracle").out


def test_what_follows_from_a_dataset_splits_no_row_across_datasets():
    own = {"eval_every": "1000 per 5001 steps", "split.digest": "0f", "augment.ordinary.whole_frame": True}
    table = dgbench.table(row(0.8, eval_every="300 per 5001 steps") + row(0.6, dataset="other", **own), "summary")
    assert table["mean"].tolist() == pytest.approx([61, 81, 71])


def test_an_edited_default_is_joined_only_with_its_like_across_datasets():
    def irm(accuracy, weight, **more):
        return row(accuracy, algorithm="irm", **{"algorithm.penalty_weight": weight}, **more)

    table = dgbench.table(irm(0.3, 1) + irm(0.8, 2) + irm(0.6, 2, dataset="other"), "summary")
    averages = table.query("dataset == 'average'").set_index("variant")["mean"].dropna()
    assert averages.to_dict() == {"algorithm.penalty_weight=2": pytest.approx(71)}
    by_dataset = dgbench.table(irm(0.8, 1) + irm(0.6, 2, dataset="other"), "summary")
    assert by_dataset["mean"].tolist() == pytest.approx([61, 81, 71])


def test_a_row_from_before_the_rule_against_leakage_is_named():
    records = row(0.95, **{"dataset.digest": "0f"}) + row(0.5, **{"dataset.digest": "0f", "dataset._version_": 2})
    assert "let this data leak or misread it: erm." in " ".join(dgbench.report(records).split())


def test_a_cell_lists_its_most_confident_mistakes():
    (record,) = dgbench.run_study(*SHORT)
    wrong = dgbench.load_predictions().query("domain == 'rot0' and split == 'in' and label != predicted")
    listed = re.findall(r'<td class="label">(#\d+)</td>', dgbench.report(format="html"))[:10]
    assert listed == wrong.sort_values("confidence", ascending=False, kind="stable").path[:10].tolist()
