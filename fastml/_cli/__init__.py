"""The ``fastml`` command.

`arguments` defines the flags. Each subcommand's module is imported only when it runs, so that
``--help`` and ``info`` start quickly:

- ``fit`` and ``bias-variance`` are in `training`. They read a `training_set`, and build one of
  the `models`.
- ``predict`` and ``score`` are in `prediction`. They stream a file through a `saved` model.
- ``demo`` is in `demo`, and ``warmup`` and ``info`` are in `service`.
"""

import errno
import io
import os
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from .arguments import build_parser

# Exit statuses. A shell reports a process that a signal ended as 128 plus the signal's number.
_FAILED = 1
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return the exit status."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a column's name may not fit the terminal's codec
        sys.stdout.reconfigure(errors="backslashreplace")
    # SIGTERM then unwinds the stack as Ctrl-C does, which removes any half-written file.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run(arguments)
    except KeyboardInterrupt:
        print("fastml: interrupted.", file=sys.stderr)
        return _INTERRUPTED
    except Exception as error:
        if _is_closed_pipe(error):  # a reader such as head has seen enough
            # Python flushes standard output on exit, which would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return _PIPE_CLOSED
        print(f"fastml: error: {_describe(error)}", file=sys.stderr)
        return _FAILED
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


def _run(arguments: Namespace) -> None:
    """Run the subcommand. If it succeeds, print each of its warnings once."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", UserWarning)
        module = import_module(f".{arguments.module}", __name__)
        getattr(module, arguments.function)(arguments)
    sys.stdout.flush()
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f"fastml: warning: {message}", file=sys.stderr)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    # Our own errors are plain ValueErrors, with a line for each column. Others can run on.
    max_lines = 40 if type(error) is ValueError else 2
    lines = str(error).strip().splitlines()
    return "\n".join(lines[:max_lines]) or repr(error)


def _is_closed_pipe(error: Exception) -> bool:
    if isinstance(error, BrokenPipeError):
        return True
    # Windows reports a closed pipe as an invalid argument.
    is_invalid = isinstance(error, OSError) and error.errno == errno.EINVAL and not error.filename
    return is_invalid and sys.platform == "win32"
