import os

import pytest

if os.getenv("PYTEST_XDIST_WORKER"):
    os.environ["OMP_NUM_THREADS"] = os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # workers share the cores


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """Each test works in its own folder, with its own data and cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DGBENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("DGBENCH_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture
def cli(capsys):
    """Run the command line in this process. Unless `fails`, it must succeed."""
    from dgbench.cli import main

    def run(*words, fails=False):
        capsys.readouterr()
        try:
            main([str(word) for word in words])
            code = 0
        except SystemExit as stop:
            code = stop.code
        output = capsys.readouterr()
        assert bool(code) == fails, output.err
        assert "Traceback" not in output.err
        return output

    return run
