"""Telling the versions of a component's code apart. Built-in code carries a number; a user's is known by its source."""

import ast
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from dgbench.components import is_built_in, locate
from dgbench.errors import require
from dgbench.hashing import digest, digest_bytes, digest_file
from dgbench.places import is_installed
from dgbench.run import Component

# Format 1 ran code that does any of this otherwise than it was written.
RAN_OTHERWISE = rb"requires_grad|def predict|def update|parameter_groups|_hook|\.eval\(|\.train\(|\.optim"
_loaded: dict[Path, str] = {}  # each file of the user's, as it was when this process first saw it


@dataclass
class Sources:
    files: dict[Path, bytes]  # the user's modules that a component imports, wherever they lie
    installed: set[str]  # the top-level names of the installed packages that those import


@cache
def _plain(source: bytes) -> ast.Module:
    """The code without its comments, docstrings and layout."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        documentable = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
        if documentable and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    return tree


def _imported_names(source: bytes, package: str) -> Iterator[str]:
    for node in ast.walk(_plain(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _specs(name: str) -> Iterator[ModuleSpec]:
    """Of each module along a dotted name. Finding them runs none."""
    top, *rest = name.split(".")
    with suppress(ValueError):  # a module that was made in memory
        spec = find_spec(top)
        while spec:
            yield spec
            inside = spec.submodule_search_locations
            spec = PathFinder.find_spec(f"{spec.name}.{rest.pop(0)}", list(inside)) if rest and inside else None


def sources(target: str) -> Sources:
    module = inspect.getmodule(locate(target))
    require(
        getattr(module, "__file__", None), f"{target} must be defined in a file, so that its runs can be told apart"
    )
    assert module is not None and module.__file__ is not None
    path = Path(module.__file__)
    found = Sources({path: path.read_bytes()}, set())
    names = [target.rpartition(".")[0]]
    if not is_installed(path):
        names += _imported_names(found.files[path], module.__package__ or "")
    while names:
        name = names.pop()
        top = name.partition(".")[0]
        for spec in () if top in ("dgbench", *sys.stdlib_module_names) else _specs(name):
            file = Path(spec.origin or "")
            if is_installed(file):
                found.installed.add(top)
                break
            if file.suffix == ".py" and file not in found.files:
                found.files[file] = file.read_bytes()
                names += _imported_names(found.files[file], spec.parent or "")
    return found


@cache
def _text(source: bytes) -> str:
    return ast.unparse(_plain(source))


@cache
def _text_in_python_3_12(source: bytes) -> str:
    """Early releases of 3.12 and 3.13 chose an f-string's quotes without regard to the strings in its fields."""
    quotes, stand_ins = "'\"", "\ufdd0\ufdd1"

    class Hidden(ast.NodeTransformer):
        def visit_Constant(self, node: ast.expr) -> ast.expr:
            return ast.Name(ast.unparse(node).translate(str.maketrans(quotes, stand_ins)))

        visit_JoinedStr = visit_Constant

    tree = ast.parse(_text(source))
    for node in reversed(list(ast.walk(tree))):  # inner ones first
        if isinstance(node, ast.FormattedValue):
            node.value = Hidden().visit(node.value)
    return ast.unparse(tree).translate(str.maketrans(stand_ins, quotes))


def version(component: Component, text: Callable[[bytes], str] = _text) -> int | str:
    inherited = getattr(locate(component.target), "version", 1)
    if is_built_in(component.target):
        return inherited
    digests = []
    for file, source in sources(component.target).files.items():
        digests.append(digest(text(source)))
        now = digest(_text(source))
        require(_loaded.setdefault(file, now) == now, f"{file} changed after Python imported it; start Python again")
    return digest([inherited, sorted(digests), *map(digest_file, _named_files(component))])[:10]


def _named_files(component: Component) -> list[Path]:
    """Files that the user's code is told to load. `weights` has a digest of its own."""
    names = [value for key, value in sorted(component.options.items()) if isinstance(value, str) and key != "weights"]
    return [Path(name).expanduser() for name in names if len(name) < 255 and Path(name).expanduser().is_file()]


def format_1_version(component: Component) -> int | str:
    """That format knew a user's code by the bytes of its files."""
    inherited = getattr(locate(component.target), "version", 1)
    if is_built_in(component.target):
        return inherited
    return digest([inherited, sorted(map(digest_bytes, sources(component.target).files.values()))])[:10]


def python_3_12_version(component: Component) -> int | str:
    return version(component, _text_in_python_3_12)


def ran_as_written(component: Component) -> bool:
    """Whether format 1's results for this code of a user's still stand."""
    texts = sources(component.target).files.values()
    return not _named_files(component) and not any(re.search(RAN_OTHERWISE, text) for text in texts)


def is_unchanged(component: Component) -> bool:
    """A built-in's version may be above its code's, where a fix changed only some of its runs."""
    now = version(component)
    if isinstance(now, int):
        return isinstance(component.version, int) and component.version >= now
    earlier = (naming(component) for naming in (format_1_version, python_3_12_version))
    return component.version == now or component.version in earlier


def require_unchanged(components: Iterable[Component]) -> None:
    for component in components:
        require(is_unchanged(component), f"{component.target} is no longer the code that this run was made with")


@cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def installed_packages(targets: Iterable[str]) -> dict[str, str]:
    """The versions of the installed packages that the user's code imports."""
    names = {name for target in targets if not is_built_in(target) for name in sources(target).installed}
    names -= {"torch", "timm", "numpy"}  # every record has these, and looking the others up takes a while
    return {package: metadata.version(package) for name in sorted(names) for package in _distributions().get(name, ())}
