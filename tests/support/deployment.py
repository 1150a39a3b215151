"""The files of `deploy/` as plain processes on loopback, in environments that hold only what each machine would."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import yaml

from tests.support.servers import free_port, wait_until

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
SITE = Path(sysconfig.get_path("purelib"))
TOKEN = "a-token-for-the-test-cluster"
_FOR_WORK = ("boto", "cv2", "deltalake", "duckdb", "huggingface", "matplotlib", "onnxruntime", "opencv", "PIL")
_FOR_WORK += ("pillow", "safetensors", "scikit", "scipy", "sklearn")
# RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 keeps Ray on loopback, but makes `ray start` refuse to add a second node. Without
# it, that node looks up a route to the internet. No option separates the two, so this script lifts only the refusal.
_RAY = """
from types import SimpleNamespace
from ray.scripts import scripts
scripts.ray_constants = SimpleNamespace(**vars(scripts.ray_constants) | {"ENABLE_RAY_CLUSTER": True})
scripts.main()
"""
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
# Records every connection and name look-up of a Python process, and refuses those beyond this machine.
_GUARD = """
import os, socket, sys

def guard(event, arguments):
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    with open(os.environ["CONTACTS"], "a") as file:
        print(host, file=file)
    if host not in (None, "", "127.0.0.1", "::1", "::ffff:127.0.0.1", "localhost", socket.gethostname()):
        raise ConnectionRefusedError(host)

sys.addaudithook(guard)
guard("socket.getaddrinfo", ("localhost",))  # shows that this process is watched
"""


def guarded(folder):
    """Return the environment of a user with a new home folder and no Ray settings, whose contacts are recorded."""
    for name in ("site", "home"):
        (folder / name).mkdir()
    (folder / "site/sitecustomize.py").write_text(_GUARD)
    return {
        "HOME": str(folder / "home"),
        "PYTHONPATH": str(folder / "site"),
        "CONTACTS": str(folder / "contacts"),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": None,
        "RAY_USAGE_STATS_ENABLED": None,
    }


def contacts(folder):
    """Return the hosts beyond this machine that guarded processes tried to reach."""
    return set((folder / "contacts").read_text().split()) - {"None", "localhost", socket.gethostname(), *LOOPBACK}


def listeners(pid):
    """Return the addresses on which a process and its descendants listen."""
    addresses = set()
    for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
        with suppress(psutil.Error):
            addresses |= {each.laddr for each in process.net_connections() if each.status == "LISTEN"}
    return addresses


def program(name):
    """Return the path of a program that `.ci/tools` installs."""
    found = shutil.which(name, path=f"{ROOT / '.tools' / 'bin'}{os.pathsep}{os.environ['PATH']}")
    assert found or not os.environ.get("CI"), f"CI needs {name}"
    return found or pytest.skip(f"{name} is not installed")


def oldest_ray():
    """Return the folder in which `.ci/install` has put the oldest Ray that fuzzydist allows."""
    folder = Path(os.environ.get("FUZZYDIST_INSTALLS", os.devnull), ".oldest-ray")
    assert folder.exists() or not os.environ.get("CI"), "CI needs the oldest Ray"
    return folder if folder.exists() else pytest.skip("the oldest Ray is not installed")


def broken_package(folder, name, version):
    """Put a release of a package into a folder, and return the folder. Importing the package fails."""
    for part in (name, f"{name}-{version}.dist-info"):
        (folder / part).mkdir(parents=True)
    (folder / name / "__init__.py").write_text(f"raise ImportError('{name} {version} lacks a name')")
    (folder / f"{name}-{version}.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    return folder


def empty_wheel(folder, name):
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        info = f"{name}-1.0.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def environment(folder, *, client, ray=SITE):
    """Link the installed packages into a new environment, and return its `bin`.

    A client's has a copy of fuzzydist, and nothing that reads images or tables. A node's has all but fuzzydist.
    Ray comes from the folder `ray`.
    """
    venv.create(folder, symlinks=True)
    [site] = folder.glob("lib/python*/site-packages")
    rays = {source: {source / "ray", *source.glob("ray-*.dist-info")} for source in (SITE, ray)}
    for package in set(SITE.iterdir()) - rays[SITE] | rays[ray]:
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
    definition = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"][name]
    words = definition["command"]
    words = shlex.split(words) if isinstance(words, str) else words
    command = [replaced(word, replacements).replace("$$", "$") for word in [*definition.get("entrypoint", []), *words]]
    settings = {
        key: re.sub(r"\$\{(\w+).*\}", lambda found: variables[found[1]], replaced(value, replacements))
        for key, value in definition["environment"].items()
    }
    return command, settings


@contextmanager
def ray_settings():
    """Yield the variables that keep Ray's processes on loopback, and their files in a short temporary path."""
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
    except Exception as error:
        if process.poll() is not None:
            error.add_note(f"{log.stem} has ended with {process.returncode}:\n{log.read_text()[-3000:]}")
        raise
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(signal.SIGKILL)
        process.wait()


@contextmanager
def ray_node(folder, settings, *flags, python=sys.executable):
    """Run `ray start` with these flags and a cache of its own in `folder`, and wait until the node is up."""
    folder.mkdir()
    command = [python, "-c", _RAY, "start", "--block", f"--object-store-memory={200 << 20}", *flags]
    command += [f"--dashboard-agent-listen-port={free_port()}", "--min-worker-port=0", "--max-worker-port=0"]
    own = {"HF_ASSETS_CACHE": str(folder), "PYTHONUNBUFFERED": "1"}
    with running(command, os.environ | settings | own, log := folder / "node.log") as process:
        wait_until(lambda: "Ray runtime started" in log.read_text(), what="a Ray node")
        yield process
