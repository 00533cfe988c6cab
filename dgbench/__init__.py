"""A fast domain-generalization benchmark."""

from importlib import import_module
from typing import Any

# Imported on first use, so that reports and --help start without torch.
_HOMES = {
    "Algorithm": "algorithms.base",
    "Batch": "pipeline.sampler",
    "Task": "algorithms.task",
    "AutomaticUpdateDomainWeightModule": "algorithms.groupdro",
    "InvariancePenaltyLoss": "algorithms.irm",
    "UserError": "errors",
    "run_study": "study.launch",
    "plan_study": "study.plan",
    "load_results": "reporting.load",
    "load_predictions": "reporting.load",
    "select": "reporting.api",
    "table": "reporting.api",
    "report": "reporting.api",
    "list_runs": "runs",
    "export_model": "export",
    "final_model": "final",
    "load_model": "deployed",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dgbench' has no attribute {name!r}")
    return getattr(import_module(f"dgbench.{_HOMES[name]}"), name)
