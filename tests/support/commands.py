"""Running the `fuzzydist` command as a process of its own."""

import os
import subprocess
import sys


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
