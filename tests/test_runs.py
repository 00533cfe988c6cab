"""Narrowing, listing and deleting runs."""

import io
from pathlib import Path

import pytest
from support import made_up, one_line

import dgbench
from dgbench import store


@pytest.fixture
def stored():
    rows = {"one": [("erm", 0.1, 0.6), ("irm", 0.1, 0.7)], "two": [("vrex", 0.1, 0.8), ("erm", 0.2, 0.5)]}
    for root, methods in rows.items():
        for name, lr, value in methods:
            for target, seed in ((target, seed) for target in "abc" for seed in range(3)):
                made_up(value + seed * value / 100, [target], seed, root=root, algorithm=name, lr=lr).save()


def test_several_folders_are_narrowed_by_keys_and_compared_with_any_row(stored, cli):
    text = one_line(cli("report", "one", "two", "lr=1e-1", "seed=range(2)", "target=a,b", "--baseline", "irm").out)
    assert "Against irm, vrex is" in text and "2 seeds" in text and "50." not in text and "covers 2 of the 3" in text
    table = dgbench.table(["one", "two"], "comparison", baseline="erm (lr=0.2)")
    assert table.difference.tolist() == pytest.approx([10.1, 20.2, 30.3]) and set(table.baseline) == {"erm (lr=0.2)"}
    assert set(dgbench.load_results(["one", "two"], {"algorithm": ["irm", "vrex"], "tune": "full"}).algorithm) == {
        "irm",
        "vrex",
    }
    for words, message in {"lrr=1": "no run has the key", "lr=3": "there is 0.1", "--baseline=x": "erm, irm"}.items():
        assert message in cli("report", "one", words, fails=True).err


def test_runs_are_listed_with_state_score_size_and_folder(stored, cli):
    frame = dgbench.list_runs("one", {"algorithm": "irm", "seed": range(1)})
    assert frame.score.tolist() == pytest.approx([70] * 3) and set(frame.state) == {"done"}
    assert frame.bytes.tolist() == [Path(folder, "run.json").stat().st_size for folder in frame.folder]
    assert frame.folder[0] in cli("runs", "one", "algorithm=irm").out


def test_deleting_asks_first_and_spares_what_runs(stored, cli, monkeypatch):
    def left():
        return len(list(store.read_all(Path("one"))))

    assert "needs a KEY=VALUE" in cli("runs", "one", "--delete", "--yes", fails=True).err
    for answer in ("", "n\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert "9 runs" in cli("runs", "one", "algorithm=irm", "--delete", fails=True).out and left() == 18
    (busy := made_up(0.5, seed=9, state="running", root="one", algorithm="irm")).save()
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    with store.lock(busy.folder):
        assert "which is running" in cli("runs", "one", "algorithm=irm", "--delete").err
    assert left() == 10 == len(list(Path("one").iterdir()))


def test_a_queued_run_is_found_by_the_state_that_is_listed(monkeypatch):
    first, second = (made_up(0.5, seed=seed, state="pending") for seed in range(2))
    first.save(), second.save()
    monkeypatch.setattr("dgbench.study.status.queued", lambda _: {second.run.id: "7_0"})
    assert [dgbench.list_runs("runs", {"state": state}).seed.item() for state in ("pending", "queued")] == [0, 1]
