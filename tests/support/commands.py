"""Running the `fuzzydist` command as a process of its own, or in this one."""

import logging
import os
import shlex
import signal
import subprocess
import sys
from contextlib import chdir, contextmanager

import pytest
from typer.testing import CliRunner

from fuzzydist.cli.main import app


def start(*arguments, env=None, **more):
    command = [sys.executable, "-m", "fuzzydist", *map(str, arguments)]
    settings = {name: value for name, value in (os.environ | (env or {})).items() if value is not None}
    return subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **more)


def finish(process, status=0, seconds=240):
    """Wait for a command, and check its exit status unless that is None. None may print a traceback."""
    try:
        stdout, stderr = process.communicate(timeout=seconds)
    finally:
        process.kill()
    assert "Traceback" not in stderr, stderr
    assert status in (None, process.returncode), stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def command(*arguments, status=0, **more):
    return finish(start(*arguments, **more), status)


@contextmanager
def command_line(folder):
    """Yield a function that runs a `fuzzydist` line in this process. What it does to the log and SIGTERM is undone."""
    logger, handler = logging.getLogger("fuzzydist"), signal.getsignal(signal.SIGTERM)

    def run(line, status=0):
        done = CliRunner().invoke(app, shlex.split(line, comments=True)[1:], catch_exceptions=False)
        assert done.exit_code == status, f"{line}\n{done.output}"
        return done.stdout if status == 0 else done.output

    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        for name in ("handlers", "propagate", "level"):
            patch.setattr(logger, name, getattr(logger, name))
        try:
            yield run
        finally:
            signal.signal(signal.SIGTERM, handler)
