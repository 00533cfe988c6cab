"""From a composed config to each run's values. A value of the user's beats a draw's, which beats a default."""

from typing import Any

from dgbench.config.compose import RUN_KEYS, Composed
from dgbench.config.derived import Converted, Derived, Excepted, Follows, Interpolations, Scaled
from dgbench.config.domains import Roles
from dgbench.config.loader import flatten, is_under
from dgbench.config.rates import moved, suited_rate
from dgbench.config.search import check_range, drawn_value, with_distinct_names
from dgbench.errors import require
from dgbench.keys import Protocol, Request, Training
from dgbench.rules import POSITIVE, checked, checked_keys, optional, require_finite, rules_of
from dgbench.run import COMPONENT_GROUPS, METHOD_GROUPS, RECIPE, VIEWS, group_of, target_name

FULL_STEPS = 5001  # what a method's step counts are written for
STEP_COUNTS = ("warmup_steps", "head_steps")


class Template:
    """A config before its draw, less target and seed. It needs neither the data nor the code."""

    def __init__(self, composed: Composed, request: Request) -> None:
        config, self.given = composed.config, composed.given
        self.protocol = Protocol(**checked_keys(Protocol, config["protocol"], "protocol."))
        self.choices, names = _method_names(composed.choices)
        self.values = checked_keys(Training, config)
        self.search: dict[str, Any] = dict(config["search"] or {})
        self.derived: dict[str, Derived] = {}
        scaled = dict.fromkeys(["eval_every", *self.protocol.scale_with_steps], self.protocol.steps)
        scaled |= self._add_components(config)
        changed = self._suit_rate() | self._apply_conditions(config["when"] or {}, names)
        self._choose_units()
        self.search = {key: spec for key, spec in self.search.items() if spec is not None and key not in self.given}
        for key in (*self.search, *scaled):
            require(key in self.values, f"{key} is listed under search or scale_with_steps, but has no default")
        for key, spec in self.search.items():
            check_range(key, spec)
        self.search = with_distinct_names(self.search)
        scaled = {key: per for key, per in scaled.items() if key not in self.given and self.values[key] is not None}
        self.derived |= {key: Scaled(self.values[key], per) for key, per in scaled.items()}
        self.values |= checked_keys(Training, self.values)
        self.replaced = self._apply_recipe()
        require_finite(self.values)
        self.training = Training(**{name: self.values[name] for name in rules_of(Training)})  # before any draw or rule
        self._follow(composed, changed | set(self.replaced))
        self._check_combination(request)

    def _add_components(self, config: dict[str, Any]) -> dict[str, int]:
        """Returns their keys that scale with the steps."""
        scaled: dict[str, int] = {}
        for group in COMPONENT_GROUPS:
            node = dict(config.get(group) or {})
            if node or group in ("backbone", "algorithm"):
                require("_target_" in node, f"{group}={self.choices[group]} needs a _target_ that names its code")
                self.search |= {f"{group}.{key}": spec for key, spec in (node.pop("search", None) or {}).items()}
                scaled |= {f"{group}.{key}": FULL_STEPS for key in node.pop("scale_with_steps", ())}
                if group == "algorithm" and isinstance(node.get("recipe"), dict):
                    self.values |= flatten(node.pop("recipe"), prefix=RECIPE)
                self.values |= {group: self.choices[group]} | {f"{group}.{key}": value for key, value in node.items()}
        if self.values["backbone"] == "timm" or "backbone.model" in self.given:
            self.values["backbone"] = self.values["backbone.model"]
        views = config["augment"]
        require(
            set(views) <= set(VIEWS)
            and all(isinstance(view, dict) and "_target_" not in view for view in views.values()),
            "an augmentation takes no _target_ or other code; write `ordinary:` and `strong:`, each with any of "
            "crop, zoom, flip, jitter, grayscale, blur and random_conv, or change the images in your method's loss",
        )
        self.values |= flatten({"augment": views}, depth=2)
        return scaled

    def _suit_rate(self) -> set[str]:
        """Returns the keys that it changed."""
        own = checked("backbone.default_lr", self.values.pop("backbone.default_lr", None), optional(POSITIVE))
        rate, usual = suited_rate(self.values, own), self.values["lr"]
        if rate == usual or "lr" in self.given:
            return set()
        if not any(is_under(key, ["search.lr"]) for key in self.given):
            self.search = moved(self.search, rate / usual)
        self.values["lr"] = rate
        return {"lr"}

    def _apply_recipe(self) -> dict[str, Any]:
        """Give shared keys the method's own values. Returns what they replace, which the row goes on showing."""
        whole_network = self.values["tune"] == "full" and not self.values["frozen"]
        recipe = {}
        for key in [key for key in self.values if key.startswith(RECIPE)]:
            name = key.removeprefix(RECIPE)
            require(name in self.values and name not in COMPONENT_GROUPS, f"{key}: {name} is not a key that runs share")
            if name in self.given or (name == "lr" and not whole_network):
                del self.values[key]
            else:
                recipe[name] = self.values[key]
        recipe |= checked_keys(Training, recipe, RECIPE)
        replaced = {name: str(self.derived.pop(name)) if name in self.derived else self.values[name] for name in recipe}
        scaled = [name for name in STEP_COUNTS if name in recipe and RECIPE + name not in self.given]
        self.derived |= {name: Scaled(recipe[name], FULL_STEPS) for name in scaled}
        self.values |= recipe
        return replaced

    def _apply_conditions(self, when: dict[str, dict[str, Any]], names: set[str]) -> set[str]:
        """Returns the keys that they changed. `names` are the choices in force, such as dataset=pacs."""
        changed = set()
        # Algorithms come last, so that their exceptions are told against the value that the others get.
        for condition in sorted(when, key=lambda condition: "algorithm=" in condition):
            terms = dict(term.partition("=")[::2] for term in condition.split())
            require(
                terms.keys() <= self.choices.keys(),
                f"when: '{condition}' must look like algorithm=NAME or dataset=NAME",
            )
            if not {term for term in condition.split() if not term.startswith("algorithm=")} <= names:
                continue
            applies, settings = set(condition.split()) <= names, dict(when[condition])
            ranges = settings.pop("search", {})
            self.search |= ranges if applies else {}
            for key, value in flatten(settings).items():
                if key in self.given:
                    continue
                if "algorithm" in terms and group_of(key) not in METHOD_GROUPS and key in self.values:
                    self.derived[key] = Excepted(self.derived.get(key, self.values[key]), terms["algorithm"], value)
                if applies:
                    require(
                        key in self.values or key.startswith(RECIPE), f"when: {condition} sets the unknown key {key}"
                    )
                    self.values[key] = value
                    changed.add(key)
        return changed

    def _choose_units(self) -> None:
        for key, other in (("steps", "epochs"), ("batch_size", "pooled_batch_size")):
            require(not {key, other} <= self.given or not self.values[other], f"give {key} or {other}, not both")
            if key in self.given:
                self.values[other] = None
            elif self.values[other]:
                self.derived[key] = Converted(other)
                self.search.pop(key, None)

    def _follow(self, composed: Composed, changed: set[str]) -> None:
        """Find the interpolations whose value differs among runs, or among draws."""
        self.interpolations = Interpolations(composed.written)
        always, drawn = (
            {key: text for key, text in self.interpolations.following(keys).items() if key not in changed}
            for keys in ([*RUN_KEYS, *self.derived, *changed], self.search if any(composed.draws) else [])
        )
        for key, text in (always | drawn).items():
            require(key in self.values, f"{key}={text} differs among runs, which only a training or method key may")
        self.derived |= {key: Follows(text) for key, text in always.items() if key not in self.derived}
        self.following_draws = {key: text for key, text in drawn.items() if key not in (*self.derived, *self.search)}

    def _check_combination(self, request: Request) -> None:
        training, shared = self.training, self.values | self.replaced
        for key, applies, need in (
            ("momentum", shared["optimizer"] == "sgd", "optimizer=sgd"),
            ("nesterov", shared["optimizer"] == "sgd", "optimizer=sgd"),
            ("frozen_hidden", shared["frozen"] and shared["tune"] == "full", "protocol=frozen and tune=full"),
            ("freeze_bn", not shared["frozen"], "a backbone that trains"),
            ("frozen_stages", not shared["frozen"], "a backbone that trains"),
            ("lora_rank", shared["tune"] == "lora", "tune=lora"),
        ):
            require(applies or key not in self.given, f"{key} applies only with {need}")
        require(not training.full_batch or "batch_size" not in self.given, "give batch_size or full_batch, not both")
        require(not {"adapt", "attack"} <= self.values.keys(), "give adapt or attack, not both")
        require(
            not (training.frozen and "attack" in self.values),
            "an attack needs pixels, and "
            + ("protocol=frozen has features" if shared["frozen"] else "this method has features unless frozen=false"),
        )
        rule = request.selection
        require(
            rule != "oracle" or not training.whole_target, "selection=oracle needs a protocol that splits the target"
        )
        require(rule != "leave-one-out" or not training.epochs, "selection=leave-one-out needs steps, not epochs")

    @property
    def labelled(self) -> dict[str, Any]:
        """The values, with each derived one as its label."""
        return self.values | {key: str(rule) for key, rule in self.derived.items()} | self.replaced

    def ranges(self, draw: int) -> dict[str, Any]:
        """What that draw varies, and how."""
        return self.search | self.following_draws if draw else {}

    def resolve(
        self, roles: Roles, seed: int, draw: int, images: int | None, per_step: int | None = None
    ) -> dict[str, Any]:
        """One run's drawn and derived values. `images` is the size of its training set, if that is known."""
        drawn = {key: drawn_value(key, spec, draw, seed) for key, spec in self.search.items() if draw}
        run = {"seed": seed, "draw": draw, "target": target_name(roles.targets), "sources": roles.sources}
        varying = [*self.ranges(draw), *self.derived, *self.replaced]
        following = [
            key for key in varying if key in self.following_draws or isinstance(self.derived.get(key), Follows)
        ]
        following = [key for key in following if key not in drawn]
        values = self.values | drawn

        def interpolate() -> dict[str, Any]:
            known = {key: values[key] for key in values if key not in COMPONENT_GROUPS}
            found = self.interpolations.resolve(following, known | run) if following else {}
            return found | checked_keys(Training, found)

        values |= interpolate()
        domains = min(len(roles.sources), per_step or len(roles.sources))
        if pooled := values["pooled_batch_size"]:
            values["batch_size"] = max(1, round(pooled / domains))
        if values["epochs"] and images is not None:
            values["steps"] = values["epochs"] * max(1, images // (pooled or values["batch_size"] * domains))
        values |= {
            key: rule.at(values[key], values["steps"]) for key, rule in self.derived.items() if isinstance(rule, Scaled)
        }
        values |= interpolate()
        return {key: values[key] for key in varying}


def _method_names(choices: dict[str, str | None]) -> tuple[dict[str, str | None], set[str]]:
    """`algorithm=swad` and `algorithm=erm averaging=swad` are one method, which gets ERM's exceptions."""
    algorithm = "erm" if choices["algorithm"] == "swad" else choices["algorithm"]
    choices = choices | {"algorithm": "swad" if (algorithm, choices["averaging"]) == ("erm", "swad") else algorithm}
    return choices, {f"algorithm={algorithm}", *(f"{group}={name}" for group, name in choices.items())}
