"""Calling a Python verb for the command line: its log, its summary, its errors and its exit status."""

import json
import logging
import os
import re
import signal
import sys
import threading
import time
from contextlib import redirect_stdout, suppress
from typing import Any, NoReturn

import typer

import fuzzydist
from fuzzydist.errors import FuzzydistError, UsageError

# A file's name may hold control characters, which a terminal would act on.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_STOPPING_SECONDS = 10


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _print_line(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def execute(verb: str, arguments: dict[str, Any], as_json: bool) -> None:
    """Call `fuzzydist.VERB` with a command's parameters."""
    logger = logging.getLogger("fuzzydist")
    logger.handlers, logger.propagate = [_StderrHandler()], False
    logger.setLevel(logging.INFO)
    stopped_by = signal.SIGINT

    def terminate(*_: object) -> NoReturn:
        """Treat SIGTERM as Ctrl-C. The signal is noted apart, because Ray replaces the exception that is raised."""
        nonlocal stopped_by
        stopped_by = signal.SIGTERM
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, terminate)
    try:
        with redirect_stdout(sys.stderr):  # Ray prints its warnings to stdout
            summary = getattr(fuzzydist, verb)(**arguments)
    except KeyboardInterrupt:
        _print_line("Stopped. What was finished is kept; run the same command to go on.")
        raise typer.Exit(128 + stopped_by) from None
    except FuzzydistError as error:
        if error.summary is not None:
            _show(error.summary, as_json)
        _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except OSError as error:  # storage raises StorageError, so this can only come from a temporary file
        _fail(f"{error}. Check the temporary folder, or point TMPDIR at another.", 1)
    _show(summary, as_json)


def exit_soon_after_signal() -> None:
    """End the process soon after Ctrl-C or SIGTERM, even while it waits for storage. A kill is safe at any moment."""
    # Python's own handlers do not run during a call into deltalake, but the signal's number reaches this pipe.
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)

    def watch() -> None:
        while (number := os.read(reader, 1)[0]) not in (signal.SIGINT, signal.SIGTERM):
            pass
        time.sleep(_STOPPING_SECONDS)
        with suppress(OSError):
            _print_line(
                "Stopped without waiting any longer. What was committed is kept; run the same command to go on."
            )
        os._exit(128 + number)

    threading.Thread(target=watch, daemon=True).start()


def _show(summary: Any, as_json: bool) -> None:
    typer.echo(json.dumps(summary.to_dict()) if as_json else _printable(str(summary)))


def _fail(message: str, status: int) -> NoReturn:
    _print_line(f"error: {message}")
    raise typer.Exit(status)


def _print_line(message: str) -> None:
    print(_printable(message).replace("\n", "\\n"), file=sys.stderr, flush=True)


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
