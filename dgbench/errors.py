"""Mistakes that a user can mend."""

from collections.abc import Iterable
from importlib.util import find_spec


class UserError(Exception):
    """Shown as a message, without a traceback."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_extra(module: str, extra: str, asked: str) -> None:
    require(find_spec(module), f"{asked} needs {module}, which is an extra: pip install 'dgbench[{extra}]'")


def unknown(kind: str, name: object, choices: Iterable[object]) -> UserError:
    return UserError(f"unknown {kind} '{name}'; choose from: {', '.join(map(str, choices))}")


def some(items: Iterable[object], most: int = 5) -> str:
    """A list short enough for one line."""
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def describe(error: BaseException) -> str:
    """The cause of a failure, on one line."""
    text = " ".join(str(error).split())
    return text if isinstance(error, UserError) else f"{type(error).__name__}: {text}"
