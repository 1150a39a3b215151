"""The files of `deploy/` as plain processes on loopback, in environments that hold only what each machine would."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sysconfig
import tempfile
import venv
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
SITE = Path(sysconfig.get_path("purelib"))
TOKEN = "a-token-for-the-test-cluster"
_FOR_WORK = ("boto", "cv2", "deltalake", "duckdb", "huggingface", "matplotlib", "onnx", "opencv", "PIL", "pillow")
_FOR_WORK += ("safetensors", "scikit", "scipy", "sklearn")
# The setting that keeps Ray on loopback also makes its command, and only that, refuse to start a second node.
_RAY = """
from types import SimpleNamespace
from ray.scripts import scripts
scripts.ray_constants = SimpleNamespace(**vars(scripts.ray_constants) | {"ENABLE_RAY_CLUSTER": True})
scripts.main()
"""


def program(name):
    """Return the path of a program that `.ci/tools` installs."""
    found = shutil.which(name, path=f"{ROOT / '.tools' / 'bin'}{os.pathsep}{os.environ['PATH']}")
    assert found or not os.environ.get("CI"), f"CI needs {name}"
    return found or pytest.skip(f"{name} is not installed")


def environment(folder, *, client):
    """Link the installed packages into a new environment, and return its `bin`.

    A client's has a copy of fuzzydist, and nothing that reads images or tables. A node's has all but fuzzydist.
    """
    venv.create(folder, symlinks=True)
    [site] = folder.glob("lib/python*/site-packages")
    for package in SITE.iterdir():
        if "fuzzydist" not in package.name and not (client and package.name.startswith(_FOR_WORK)):
            (site / package.name).symlink_to(package)
    scripts = {"ray": _RAY}
    if client:
        scripts["fuzzydist"] = "from fuzzydist.cli.main import main; main()"
        for package in (ROOT / "fuzzydist", *SITE.glob("fuzzydist-*.dist-info")):
            shutil.copytree(package, site / package.name)
    for name, code in scripts.items():
        (folder / "bin" / name).write_text(f"#!{folder}/bin/python\n{code}\n")
        (folder / "bin" / name).chmod(0o755)
    return folder / "bin"


def replaced(text, replacements):
    """Replace all at once, so that no replacement is itself replaced."""
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(pattern, lambda found: str(replacements[found[0]]), text)


def service(name, variables, replacements):
    """Return the command and environment of a Compose service, with its hosts, ports and mounts replaced."""
    own = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"][name]
    words = shlex.split(own["command"]) if isinstance(own["command"], str) else own["command"]
    command = [replaced(word, replacements) for word in [*own.get("entrypoint", []), *words]]
    settings = {
        key: re.sub(r"\$\{(\w+).*\}", lambda found: variables[found[1]], replaced(value, replacements))
        for key, value in own["environment"].items()
    }
    return command, settings


@contextmanager
def ray_settings():
    """Yield the variables that keep Ray's processes on loopback, and their files in a short path of their own."""
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",  # on a busy machine, workers would otherwise starve
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": TOKEN,
        }


@contextmanager
def running(command, settings, log):
    """Run a server, and end it with everything that it has started."""
    with log.open("w") as file:
        process = subprocess.Popen(
            command, env=settings, cwd=log.parent, stdout=file, stderr=subprocess.STDOUT, start_new_session=True
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(signal.SIGKILL)
        process.wait()
