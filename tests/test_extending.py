"""`dgbench check`, and a user's own parts."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ALGORITHMS, PLAIN, RISK, ROOT, SHORT, write_method

import dgbench

BROKEN = {
    "detached": (
        f"{RISK} + self.weight * self.features(batch.x).square().mean().detach()",
        "each hyperparameter changes",
    ),
    "hidden_state": (f"{RISK} * self.weight * (1 + 1 / self.count())", "resumes exactly"),
    "unseeded": (f"{RISK} * self.weight * np.random.default_rng().random()", "repeats under one seed"),
    "wrong_sign": (f"-self.weight * {RISK}", "learns"),
    "infinite": (f"{RISK} / 0", "losses are finite"),
}
COUNT = "\ndef count(self):\n    self.calls = getattr(self, 'calls', 0) + 1\n    return self.calls\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_built_in_method_passes_check(name, cli):
    assert cli("check", f"algorithm={name}").out.count("ok  ") == 7


@pytest.mark.slow
@pytest.mark.parametrize("name", BROKEN)
def test_check_names_the_fault(name, cli):
    loss, check = BROKEN[name]
    write_method(name, f"def loss(self, batch):\n    return {{'loss': {loss}}}\n{COUNT}")
    output = cli("check", f"algorithm={name}", fails=True)
    assert output.out.count("FAILED") == 1 and check in output.err


@pytest.mark.slow
def test_check_finds_a_parameter_that_never_moves(cli):
    body = "def __init__(self, task, weight):\n    super().__init__(task)\n    self.weight = weight\n"
    body += "    self.optimizer = task.make_optimizer(self.parameters())\n    self.late = torch.nn.Linear(2, 2)\n"
    write_method("forgotten", body + PLAIN)
    output = cli("check", "algorithm=forgotten", fails=True)
    assert output.out.count("FAILED") == 1 and "late.weight, late.bias never moved" in output.out


@pytest.mark.slow
def test_check_finds_state_that_weights_do_not_hold(cli):
    body = "def loss(self, batch):\n    self.shift = self.weight * torch.arange(10.0) / 99\n"
    body += f"    return {{'loss': {RISK}}}\n"
    write_method("shifted", body + "def forward(self, x):\n    return super().forward(x) + getattr(self, 'shift', 0)")
    assert "reloads to the same predictions" in cli("check", "algorithm=shifted", fails=True).err


OWN = {
    "parts.py": """
import numpy as np, pandas as pd
from torch import nn

def net(width: int, image_size):
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * image_size**2, width))

def noise(images):
    pixels = np.random.default_rng(0).integers(0, 255, (images, 9, 9, 3), dtype=np.uint8)
    return pd.DataFrame({"image": list(pixels), "domain": np.arange(images) % 3, "label": np.arange(images) % 2})
""",
    "conf/backbone/mine.yaml": "_target_: parts.net\nwidth: 5",
    "conf/dataset/noise.yaml": "_target_: parts.noise\nimages: 60\nimage_size: 8",
    "sweeps/ours.yaml": """
defaults: [config, _self_]
steps: 3
hydra:
  sweeper:
    params: {dataset: noise, backbone: mine, algorithm: "erm,searched", draw: "0,1"}
""",
}


@pytest.mark.slow
def test_own_method_backbone_dataset_and_study_under_joblib(cli):
    settings = "weight: 1.0\nsearch:\n  weight: {uniform: [5, 6]}"
    write_method("searched", f"def loss(self, batch):\n    return {{'loss': self.weight * {RISK}}}", settings)
    for name, content in OWN.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content)
    records = dgbench.run_study("hydra/launcher=joblib", "hydra.launcher.n_jobs=2", study="ours")
    weights = {
        record.run.draw: record.run.values["algorithm.weight"] for record in records if record.run.method == "searched"
    }
    assert len(records) == 12 and weights[0] == 1 and 5 < weights[1] < 6
    cli("export", "algorithm=searched", "target=0")
    assert dgbench.load_model("model.safetensors").algorithm.head.in_features == 5


def test_a_users_config_beats_the_built_in_one():
    Path("conf/algorithm").mkdir(parents=True)
    Path("conf/algorithm/groupdro.yaml").write_text("_target_: dgbench.algorithms.groupdro.GroupDRO\neta: 7.0")
    assert dgbench.run_study("algorithm=groupdro", *SHORT)[0].run.values["algorithm.eta"] == 7


@pytest.mark.slow
def test_averaging_combines_with_any_algorithm():
    plain, averaged = dgbench.run_study("algorithm=miro", "averaging=none,swad", "target=rot0", "steps=60", "lr=0.03")
    assert averaged.run.method == "miro+swad" and averaged.training == plain.training
    assert averaged.loss[0] == plain.loss[0] and averaged.loss[-1] != plain.loss[-1]


@pytest.mark.slow
def test_the_tutorial_runs():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(["bash", "-ec", "\n".join(blocks)], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert re.search(r"^align & .*\\pm", Path("my-method/table.tex").read_text(), re.MULTILINE)
