"""The oldest Ray that a cluster may run, which `.ci/install FOLDER oldest-ray` installs."""

import os
import tomllib
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from fuzzydist import requirements
from tests.support.collections import collection, put, rows
from tests.support.commands import command
from tests.support.deployment import ROOT, environment, oldest_ray, ray_node, ray_settings
from tests.support.servers import free_port


@pytest.fixture(scope="module")
def old_cluster(tmp_path_factory):
    folder, port, http = tmp_path_factory.mktemp("oldest"), free_port(), free_port()
    programs = environment(folder / "node", client=False, ray=oldest_ray())
    flags = ["--head", f"--port={port}", f"--dashboard-port={http}", "--num-cpus=1"]
    with ray_settings() as settings:
        own = settings | {"PATH": f"{programs}{os.pathsep}{os.defpath}", "PYTHONPATH": ""}
        with ray_node(folder / "head", own, *flags, python=programs / "python"):
            yield SimpleNamespace(env=settings, address=f"127.0.0.1:{port}", url=f"http://127.0.0.1:{http}")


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
