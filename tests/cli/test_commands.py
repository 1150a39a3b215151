"""The command line's contract: output, exit status, and what a run starts and contacts."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from socket import gethostname

import psutil
import pytest

from tests.support.collections import CHEAP_FLAGS, collection, put, rows
from tests.support.commands import command, finish, start
from tests.support.servers import wait_until

# Notes, and refuses, every connection and name look-up that a Python process makes beyond this machine.
GUARD = """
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
    if host not in (None, "", "127.0.0.1", "::1", "localhost", socket.gethostname()):
        raise ConnectionRefusedError(host)

sys.addaudithook(guard)
guard("socket.getaddrinfo", ("localhost",))  # shows that this process is watched
"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo with the real network, on its own Ray, in a new home folder."""
    from fuzzydist.descriptors.dinov2_weights import weights_path

    folder = tmp_path_factory.mktemp("demo")
    put(folder / "site/sitecustomize.py", GUARD)
    (folder / "home").mkdir()
    settings = {
        "HOME": str(folder / "home"),
        "FUZZYDIST_WEIGHTS": str(weights_path().parent),
        "PYTHONPATH": str(folder / "site"),
        "CONTACTS": str(folder / "contacts"),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": None,
        "RAY_USAGE_STATS_ENABLED": None,
    }
    driver = start("demo", cwd=folder, env=settings)
    wait_until(lambda: list(folder.glob("fuzzydist-demo/train-index/*.parquet")) or driver.poll() is not None)
    listeners = set()
    for process in psutil.Process(driver.pid).children(recursive=True):
        with suppress(psutil.Error):
            listeners |= {each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"}
    return folder, finish(driver), listeners


@pytest.mark.ray
def test_the_demo_ranks_scenes_and_knows_a_stranger(demo):
    folder, done, _ = demo
    found = {Path(uri).stem: row for uri, row in rows(folder / "fuzzydist-demo/results").items()}
    for scene in ("city", "coast", "forest", "mountain"):
        assert found[scene]["label"] == scene
    assert found["chequers"]["label"] is None
    assert all(row["ranking"] in done.stdout for row in found.values())


@pytest.mark.ray
def test_a_local_run_keeps_to_this_machine(demo):
    folder, _, listeners = demo
    assert listeners
    assert listeners <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert set((folder / "contacts").read_text().split()) <= {"None", "127.0.0.1", "::1", "localhost", gethostname()}
    assert not (folder / "home/ray_bootstrap_config.yaml").exists()


@pytest.mark.ray
def test_a_second_run_does_nothing_and_loads_nothing_heavy(demo):
    out = demo[0] / "fuzzydist-demo"
    places = ["--train", out / "drawn-examples", "--input", out / "drawn-incoming", "--out", out]
    for arguments in (["--help"], ["status", out], ["run", *places, "--json"]):
        done = command(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "typer" in imported
        assert not imported & {"ray", "onnxruntime", "sklearn"}
    summary = json.loads(done.stdout)
    assert [summary[step]["processed"] for step in ("train_index", "index", "classify")] == [0, 0, 0]
    assert (summary["index"]["skipped"], summary["train"]["trained"]) == (7, [])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["index", "nowhere", "index"], 1, "does not exist"),
        (["index", ".", "index", "--size", "100"], 2, "multiple of 14"),
        (["index", "gs://photos", "index"], 2, "Give a path or s3://"),
        (["classify", "model", ".", "results"], 1, "is not a model"),
        (["evaluate", "results"], 1, "is not a result table"),
        (["export", "results", "tags.xlsx"], 2, "End its name in"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, arguments, status, message):
    done = command(*arguments, status=status, cwd=tmp_path)
    [line] = done.stderr.splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert (done.stdout, list(tmp_path.iterdir())) == ("", [])


def test_json_is_printed_also_when_a_check_fails(on_ray, tmp_path):
    source = collection(tmp_path / "photos", 1)
    put(f"{source}/junk.jpg", "junk")
    done = command("index", source, tmp_path / "index", "--max-failed", 0, "--json", *CHEAP_FLAGS, status=1, env=on_ray)
    assert json.loads(done.stdout).items() >= {"seen": 4, "processed": 3, "failed": 1, "skipped": 0}.items()


def test_the_entry_point_is_the_module():
    script = subprocess.run([Path(sys.executable).with_name("fuzzydist"), "--version"], capture_output=True, text=True)
    assert script.stdout == command("--version").stdout != ""


def test_sigterm_keeps_its_status_where_ray_raises_an_interrupt_of_its_own():
    program = """
import signal, fuzzydist
from fuzzydist.cli.main import main

def status(**_):
    try:
        signal.raise_signal(signal.SIGTERM)
    except KeyboardInterrupt:
        raise KeyboardInterrupt from None

fuzzydist.status = status
main()
"""
    assert subprocess.run([sys.executable, "-c", program, "status", "."], capture_output=True).returncode == 143
