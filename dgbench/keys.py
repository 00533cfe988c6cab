"""Every key that users can set outside a component's own config: its type, default and rule, in one place.

A new key's default must leave training as it was. At that neutral value it is no part of a run's id or row.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from dgbench.metrics import METRICS
from dgbench.rules import (
    DEVICE,
    FLAG,
    MAPPING,
    NAME,
    NOT_NEGATIVE,
    PATH,
    POSITIVE,
    SHARE,
    key,
    list_of,
    one_of,
    optional,
    or_by_domain,
    or_words,
    rules_of,
    whole,
)

BITS = whole(8, 16)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How any method is trained. A method sees these in its task."""

    steps: int = key(5001, whole(1))
    batch_size: int = key(32, whole(1))  # per domain
    full_batch: bool = key(False, FLAG)  # in its place, as many images as the smallest source has, each once
    lr: float = key(5e-5, POSITIVE)
    weight_decay: float = key(0.0, NOT_NEGATIVE)
    dropout: float = key(0.0, SHARE)
    optimizer: str = key("adam", one_of("adam", "adamw", "sgd"))
    momentum: float = key(0.9, SHARE)
    nesterov: bool = key(False, FLAG)
    schedule: str = key("constant", one_of("constant", "cosine"))
    warmup_steps: int = key(0, whole(0))
    head_steps: int = key(0, whole(0))
    head_lr: float | None = key(None, optional(POSITIVE))
    clip_norm: float | None = key(None, optional(POSITIVE))
    label_smoothing: float = key(0.0, SHARE)


@dataclass(frozen=True, kw_only=True)
class Training(Recipe):
    """The shared keys that decide a run's result."""

    eval_every: int | None = key(300, optional(whole(1)))  # None for the last step alone
    metric: str = key("accuracy", one_of(*METRICS))
    domains_per_step: int | str = key("auto", or_words(whole(1), "auto", "all"))  # a run holds a number, or nothing
    final_step: int | None = key(None, optional(whole(0)))  # train on every image of the sources, through this step
    tune: str = key("full", one_of("full", "head", "lora"))
    lora_rank: int = key(4, whole(1))
    frozen_stages: int = key(0, whole(0))
    freeze_bn: bool = key(True, FLAG)
    class_balanced: bool = key(False, FLAG)
    split: str = key("random", one_of("random", "official"))
    whole_target: bool = key(False, FLAG)
    epochs: int | None = key(None, optional(whole(1)))
    pooled_batch_size: int | None = key(None, optional(whole(1)))
    frozen: bool = key(False, FLAG)
    frozen_hidden: list[int] = key([256], list_of(whole(1)))
    precision: str = key("auto", one_of("auto", "bf16", "fp32"))

    @property
    def last_step(self) -> int:
        return self.steps - 1 if self.final_step is None else self.final_step

    def evaluates(self, step: int) -> bool:
        return step == self.last_step or (self.evaluations > 1 and step % (self.eval_every or 1) == 0)

    @property
    def evaluations(self) -> int:
        return 1 + (
            len(range(0, self.last_step, self.eval_every)) if self.eval_every and self.final_step is None else 0
        )

    def domains_in_a_step(self, sources: int) -> int:
        return min(sources, self.domains_per_step) if isinstance(self.domains_per_step, int) else sources


@dataclass(frozen=True, kw_only=True)
class Protocol:
    selection: str = key("source", one_of("source", "pooled", "last"))
    steps: int = key(5001, whole(1))  # the default eval_every is for this many, and scales with a run's own
    scale_with_steps: list[str] = key([], list_of(NAME))  # further keys that do


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """What a true copy of a named dataset holds."""

    folders: list[str]  # where it may lie under data_dir; a download goes to the first
    domains: dict[str, int]  # empty where only the total, under `versions`, is known
    classes: list[str] | int
    files: list[str] = field(default_factory=list)  # that its folder holds, where that is not a folder per domain
    versions: dict[str, dict[str, int] | int] = field(default_factory=dict)  # by name: counts per domain, or in all


@dataclass(frozen=True, kw_only=True)
class Download:
    sources: list[dict[str, str]] = field(default_factory=list)
    terms: str = ""
    digest: str | None = None
    lists: str | None = None


@dataclass(frozen=True, kw_only=True)
class DatasetConfig:
    name: str | None = key(None, optional(NAME))
    path: str | None = key(None, optional(PATH))
    image_size: int = key(224, whole(4, 1024))
    bits: int | dict[str, int] | None = key(None, optional(or_by_domain(BITS)))
    rename: dict[str, str] = key({}, MAPPING)
    rename_domains: dict[str, str] = key({}, MAPPING)
    skip_damaged: bool = key(False, FLAG)
    every: int = key(1, whole(1))
    lists: str | None = key(None, optional(PATH))

    target: str = ""  # the function that lists the images
    options: dict[str, Any] = field(default_factory=dict)  # its arguments
    benchmark: Benchmark | None = None
    download: Download | None = None

    @property
    def own(self) -> bool:
        """Whether this is the user's data, as against a benchmark or built-in data with a published protocol."""
        built_in = self.target.startswith("dgbench.") and ".digits." in self.target
        return bool(self.target) and not self.benchmark and not built_in

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        options = dict(values)
        known = {name: options.pop(name) for name in rules_of(DatasetConfig) if name in options}
        target, benchmark, download = (options.pop(name, None) for name in ("_target_", "benchmark", "download"))
        return cls(
            target=target or "",
            options=options,
            benchmark=Benchmark(**benchmark) if benchmark else None,
            download=Download(**download) if download else None,
            **known,
        )

    def to_dict(self) -> dict[str, Any]:
        values = asdict(self)
        target, options = values.pop("target"), values.pop("options")
        return values | options | {"_target_": target}


@dataclass(frozen=True, kw_only=True)
class Request:
    """Where and how a run happens. None of it is part of the run's id."""

    device: str = key("auto", DEVICE)
    workers: int | str = key("auto", or_words(whole(1), "auto"))
    threads: int | None = key(None, optional(whole(1)))
    results_dir: str = key("results/runs", PATH)
    data_dir: str | None = key(None, optional(PATH))
    cache_dir: str | None = key(None, optional(PATH))
    download: bool = key(False, FLAG)
    keep_weights: bool | str = key("auto", one_of("auto", True, False))
    checkpoint_seconds: float = key(120.0, NOT_NEGATIVE)
    max_jobs: int | None = key(None, optional(whole(1)))
    selection: str | None = key(None, optional(NAME))  # one of selection.RULES
    margin: float = key(1.0, POSITIVE)  # points; within this, two methods are equivalent
    max_seeds: int = key(100, whole(6))
    tracker: str | None = key(None, optional(one_of("tensorboard", "wandb", "mlflow")))

    dataset: DatasetConfig = DatasetConfig()
    sequential: bool = False  # whether seed=auto asked for it
    weights: str | None = None  # the file behind backbone.weights
    callbacks: dict[str, Any] = field(default_factory=dict)  # Hydra's
    command: list[str] | None = None  # the overrides that ask for this run's row
    given: list[str] = field(default_factory=list)  # the settings that the user chose
    warnings: list[str] = field(default_factory=list)  # about the data

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """Keys that earlier releases had and this one lacks are dropped."""
        known = {name: value for name, value in values.items() if name in cls.__dataclass_fields__}
        known["dataset"] = DatasetConfig.from_dict(values.get("dataset", {}))
        return cls(**known)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"dataset": self.dataset.to_dict()}
