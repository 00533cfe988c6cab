"""Saying where in the user's own code something went wrong."""

import traceback
from pathlib import Path

from dgbench.errors import UserError, describe
from dgbench.places import is_installed


def describe_with_line(error: BaseException) -> str:
    """The cause on one line, with the innermost line of the user's that led to it."""
    frames = [] if isinstance(error, UserError) else traceback.extract_tb(error.__traceback__)
    for frame in reversed(frames):
        file = Path(frame.filename)
        if file.is_file() and not is_installed(file) and not file.is_relative_to(Path(__file__).parent):
            return f"{describe(error)} (at {file}:{frame.lineno}: {frame.line})"
    return describe(error)
