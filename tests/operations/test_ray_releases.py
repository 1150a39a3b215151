"""The oldest Ray that a cluster may run, which `.ci/install FOLDER oldest-ray` installs."""

import json
import os
import socket
import subprocess
import tomllib
from contextlib import contextmanager
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from fuzzydist import requirements
from tests.support.collections import collection, put, rows
from tests.support.commands import command
from tests.support.deployment import ROOT, SITE, empty_wheel, environment, oldest_ray, ray_node, ray_settings
from tests.support.servers import free_port


@contextmanager
def head_with(folder, ray, **more):
    """Start a head with one core, and with the Ray in the folder `ray`."""
    port, http, programs = free_port(), free_port(), environment(folder / "node", client=False, ray=ray)
    flags = ["--head", f"--port={port}", f"--dashboard-port={http}", "--num-cpus=1"]
    with ray_settings() as settings:
        own = settings | {"PATH": f"{programs}{os.pathsep}{os.defpath}", "PYTHONPATH": ""} | more
        with ray_node(folder / "head", own, *flags, python=programs / "python"):
            yield SimpleNamespace(env=settings, address=f"127.0.0.1:{port}", url=f"http://127.0.0.1:{http}")


@pytest.fixture(scope="module")
def old_cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oldest")
    with head_with(folder, oldest_ray(), PIP_NO_INDEX="1", PIP_FIND_LINKS=str(folder)) as head:
        head.wheels = folder
        yield head


def test_the_package_and_the_check_of_a_cluster_state_the_same_oldest_releases():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    [ray] = (each for each in map(Requirement, project["dependencies"]) if each.name == "ray")
    latest = Version(version("ray"))
    assert set(map(str, ray.specifier)) == {f">={requirements.OLDEST_RAY}", f"<{latest.major}.{latest.minor + 1}"}
    assert project["requires-python"] == f">={requirements.OLDEST_PYTHON}"


@pytest.mark.ray
def test_a_job_from_the_latest_ray_trains_and_classifies_on_the_oldest(old_cluster, tmp_path):
    collection(tmp_path / "examples", 4, ["red", "blue"])
    collection(tmp_path / "photos", 2, ["red", "blue"], first=10)
    job = put(tmp_path / "job.yaml", "train: examples\ninput: photos\nout: out\ndescriptor: orb\nsize: 32\n")
    done = command("submit", job, "--address", old_cluster.url, env=old_cluster.env)
    assert "Warning" not in done.stderr
    assert [row["error"] for row in rows(tmp_path / "out/results").values()] == [None] * 4


@pytest.mark.ray
def test_joining_a_cluster_with_another_ray_gets_one_line(old_cluster, tmp_path):
    job = ["index", collection(tmp_path / "in", 1), tmp_path / "index", "--descriptor=orb"]
    [line] = command(*job, "--address", old_cluster.address, env=old_cluster.env, status=1).stderr.splitlines()
    assert line.startswith(f"error: The cluster at {old_cluster.address} runs Ray {requirements.OLDEST_RAY}.")
    assert f"but this is Ray {version('ray')} on Python 3." in line
    assert "Use `fuzzydist submit`" in line


def job_that_needs(tmp_path, package):
    """Return a job file, and the settings of a client whose fuzzydist has one more dependency."""
    collection(tmp_path / "photos", 1)
    job = put(tmp_path / "job.yaml", "input: photos\nout: out\ndescriptor: orb\nsize: 32\n")
    return job, {requirements.VARIABLE: json.dumps([*requirements.declared(), package])}


@pytest.mark.ray
@pytest.mark.stress
def test_install_deps_leaves_the_cluster_its_own_ray(old_cluster, tmp_path):
    """Ray refuses an environment that has another Ray than its node."""
    submit = ["submit", "--address", old_cluster.url, "--install-deps"]
    job, needs = job_that_needs(tmp_path, "nowhere-to-be-found")
    assert "error: The head could not install" in command(*submit, job, env=old_cluster.env | needs, status=1).stderr
    empty_wheel(old_cluster.wheels, "newly_needed")
    job, needs = job_that_needs(tmp_path, "newly-needed>=1")
    command(*submit, job, env=old_cluster.env | needs)
    assert len(rows(tmp_path / "out/index")) == 3


@pytest.mark.ray
@pytest.mark.stress
def test_a_head_that_gives_up_on_a_slow_installation_is_explained(tmp_path):
    job, needs = job_that_needs(tmp_path, "newly-needed>=1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        index = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        with head_with(tmp_path, SITE, RAY_JOB_START_TIMEOUT_SECONDS="5", **index) as head:
            done = command("submit", job, "--address", head.url, "--install-deps", env=head.env | needs, status=1)
    assert "Start the head with RAY_JOB_START_TIMEOUT_SECONDS=3600" in done.stderr.splitlines()[-1]
    assert "RAY_JOB_START_TIMEOUT_SECONDS=3600" in (ROOT / "deploy/Dockerfile").read_text()


@pytest.mark.stress
def test_the_oldest_ray_gets_one_line_when_it_joins_the_latest(on_ray, tmp_path):
    client = environment(tmp_path / "pc", client=False, ray=oldest_ray()) / "python"
    job = ["index", collection(tmp_path / "in", 1), tmp_path / "index", "--descriptor=orb"]
    settings = os.environ | on_ray | {"RAY_AUTH_MODE": "token", "PYTHONPATH": str(ROOT)}
    done = subprocess.run([client, "-m", "fuzzydist", *job], env=settings, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert f"Ray {requirements.OLDEST_RAY}." in line
    assert "`fuzzydist submit`" in line
