"""`--cfg`: a config as it will run."""

from omegaconf import DictConfig, OmegaConf

from dgbench.config.compose import Composer
from dgbench.config.derived import Converted, Scaled
from dgbench.config.domains import Roles, alternatives
from dgbench.config.loader import one_line_errors, visible
from dgbench.config.request import make_request
from dgbench.config.template import Template
from dgbench.errors import require
from dgbench.run import COMPONENT_GROUPS


def first_job(composer: Composer) -> tuple[DictConfig, int]:
    """The first config with its first seed and draw, and the number of such combinations. It opens no data."""
    configs = composer.configs()
    composed = configs[0]
    template = Template(composed, make_request(composed))
    seed, draw = composed.seeds[0], composed.draws[0]
    roles = Roles(["the sources"], alternatives(composed.config["target"], [])[0], False)
    values = template.values | template.resolve(roles, seed, draw, None) | {"seed": seed, "draw": draw}
    converted = {key: rule for key, rule in template.derived.items() if isinstance(rule, Converted)}
    if "steps" in converted:  # then what scales with them depends on the data too
        values |= {key: str(rule) for key, rule in template.derived.items() if isinstance(rule, Scaled)}
    config = OmegaConf.create({key: value for key, value in composed.config.items() if key != "when"})  # applied
    for key, value in (values | {key: str(rule) for key, rule in converted.items()}).items():
        if key not in COMPONENT_GROUPS:
            OmegaConf.update(config, key, value, merge=False)
    return config, sum(len(other.seeds) * len(other.draws) for other in configs)


def as_yaml(composer: Composer, kind: str, package: str | None, resolve: bool) -> str:
    config, heading = OmegaConf.create(), ""
    if kind != "hydra":
        config, size = first_job(composer)
        heading = f"# The first of {size:,} combinations of settings, seed and draw\n" if size > 1 else ""
    if kind != "job":
        with visible(composer.whole), one_line_errors():
            config["hydra"] = OmegaConf.to_container(composer.hydra, resolve=resolve)
    node = OmegaConf.select(config, package) if package else config
    require(node is not None, f"there is no package {package}")
    return heading + (OmegaConf.to_yaml(node) if OmegaConf.is_config(node) else f"{node}\n")
