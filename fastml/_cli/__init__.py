"""The ``fastml`` command. Each subcommand's module is imported only when it runs."""

import errno
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from .arguments import build_parser


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    lines = str(error).strip().splitlines()
    return "\n".join(lines[: 40 if type(error) is ValueError else 2]) or repr(error)


def _is_closed_pipe(error: Exception) -> bool:
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or (is_invalid and sys.platform == "win32")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and give the exit status."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Termination then unwinds as Ctrl-C does, and removes any draft.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        module, function = arguments.runs
        with warnings.catch_warnings(record=True) as remarks:
            warnings.simplefilter("default", UserWarning)
            getattr(import_module(f".{module}", __name__), function)(arguments)
        sys.stdout.flush()
        for remark in dict.fromkeys(str(each.message) for each in remarks):
            print(f"fastml: warning: {remark}", file=sys.stderr)
    except KeyboardInterrupt:
        print("fastml: interrupted.", file=sys.stderr)
        return 130
    except Exception as error:
        if _is_closed_pipe(error):  # the reader, such as head, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        print(f"fastml: error: {_describe(error)}", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0
