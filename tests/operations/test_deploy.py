"""The files of `deploy/`, checked by their own tools. `test_submit.py` runs their commands."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from importlib.metadata import version

import jsonschema
import pytest
import yaml

from tests.support.collections import DATA, needs_data
from tests.support.deployment import DEPLOY, ROOT, program

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


def output(*command, **more):
    done = subprocess.run(list(map(str, command)), text=True, capture_output=True, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def containers(part):
    if isinstance(part, dict):
        yield from part.get("containers", ())
        yield from part.get("initContainers", ())
        for value in part.values():
            yield from containers(value)
    elif isinstance(part, list):
        for value in part:
            yield from containers(value)


@pytest.fixture(scope="module")
def manifests():
    built = yaml.safe_load_all(output(program("kustomize"), "build", DEPLOY / "kubernetes"))
    return {manifest["kind"]: manifest for manifest in built}


@pytest.mark.parametrize("name", ["Dockerfile", "Dockerfile.gpu"])
def test_a_dockerfile_passes_its_linter_and_does_not_run_as_root(name):
    assert output(program("dockerfile-utils"), "lint", DEPLOY / name).strip() == ""
    assert re.findall(r"^USER (.*)", (DEPLOY / name).read_text(), re.MULTILINE)[-1] == "1000:1000"


@pytest.mark.stress
@pytest.mark.skipif(len(socket.if_nameindex()) == 1, reason="there is no network but loopback")
def test_the_install_steps_of_the_dockerfile_work_in_a_clean_environment(tmp_path):
    """This needs a package index and the model hub. It starts no Ray."""
    source, prefix = tmp_path / "src", tmp_path / "opt"
    source.mkdir()
    stage = DOCKERFILE.replace("\\\n", "").split("\nFROM ")[1].replace("/opt/fuzzydist", str(prefix))
    settings = os.environ | {"PATH": f"{sys.base_prefix}/bin{os.pathsep}{os.defpath}", "HF_HOME": str(tmp_path / "hub")}
    for instruction, rest in re.findall(r"^(COPY|RUN) (.*)", stage, re.MULTILINE):
        if instruction == "COPY":
            *names, target = rest.split()
            output("cp", "-r", *(ROOT / name for name in names), source / target)
        else:
            output("sh", "-c", rest, cwd=source, env=settings)
    shutil.rmtree(source)
    shutil.rmtree(tmp_path / "hub")
    settings |= {"FUZZYDIST_WEIGHTS": str(prefix / "weights"), "HF_HUB_OFFLINE": "1"}
    assert "submit" in output(prefix / "bin" / "fuzzydist", "--help")
    code = (
        "import fuzzydist.execution.worker, fuzzydist.execution.submission.dashboard;"
        "import fuzzydist.descriptors.registry as d;"
        "d.new_recipe().extractor(d.new_recipe().load_weights()); print(d.__file__)"
    )
    assert str(prefix) in output(prefix / "bin" / "python", "-c", code, cwd=tmp_path, env=settings)


def test_compose_is_valid_and_has_no_default_secret(tmp_path):
    command = [program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    variables = {"HOME": str(tmp_path), "PHOTOS": str(tmp_path), "MINIO_PASSWORD": "one"}
    assert "RAY_AUTH_TOKEN" in subprocess.run(command, env=variables, capture_output=True, text=True).stderr
    services = json.loads(output(*command, env=variables | {"RAY_AUTH_TOKEN": "two"}))["services"]
    assert services.keys() == {"head", "worker", "s3", "job"}
    assert re.fullmatch(r"chrislusf/seaweedfs:[\d.]+", services["s3"]["image"])
    assert {services[name]["environment"]["AWS_SECRET_ACCESS_KEY"] for name in ("s3", "head", "worker")} == {"one"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}


@needs_data
@pytest.mark.parametrize("kind", ["RayCluster", "RayJob"])
def test_the_ray_resources_fit_kuberays_schemas(manifests, kind):
    schema = json.loads((DATA / "kuberay" / f"{kind.lower()}_v1.strict.json").read_text())
    assert [error.message for error in jsonschema.Draft4Validator(schema).iter_errors(manifests[kind])] == []


@needs_data
def test_the_cron_jobs_pod_fits_the_schema_of_a_pod(manifests):
    schema = json.loads((DATA / "kuberay" / "rayjob_v1.strict.json").read_text())
    validator = jsonschema.Draft4Validator(schema["properties"]["spec"]["properties"]["submitterPodTemplate"])
    assert list(validator.iter_errors(manifests["CronJob"]["spec"]["jobTemplate"]["spec"]["template"])) == []


def test_kubernetes_forbids_overlap_bounds_every_container_and_holds_no_secret(manifests):
    assert manifests.keys() == {"RayCluster", "RayJob", "CronJob", "ConfigMap"}
    assert manifests["CronJob"]["spec"]["concurrencyPolicy"] == "Forbid"
    cluster = manifests["RayCluster"]["spec"]
    assert cluster["authOptions"]["mode"] == "token"
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    found, tag = list(containers(manifests)), version("fuzzydist")
    assert sorted(each["image"] for each in found) == [f"fuzzydist-gpu:{tag}", *[f"fuzzydist:{tag}"] * 4]
    assert f"FROM fuzzydist:{tag}\n" in (DEPLOY / "Dockerfile.gpu").read_text()
    for container in found:
        bounded = {"cpu", "memory"} | ({"nvidia.com/gpu"} if "gpu" in container["image"] else set())
        assert [container["resources"][kind].keys() for kind in ("requests", "limits")] == [bounded] * 2
        assert all(each["name"] == "RAY_AUTH_MODE" or "value" not in each for each in container.get("env", ()))


def test_no_container_can_gain_privileges(manifests):
    """KubeRay adds the autoscaler to the head's pod, as a container made from `autoscalerOptions`."""
    found = [*containers(manifests), manifests["RayCluster"]["spec"]["autoscalerOptions"]]
    restricted = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    assert [each.get("securityContext") for each in found] == [restricted] * 6


def test_the_systemd_units_verify(tmp_path):
    units = []
    for unit in (DEPLOY / "systemd").iterdir():  # the program that a unit names must exist
        units.append(tmp_path / unit.name)
        units[-1].write_text(unit.read_text().replace("/opt/fuzzydist/bin", os.path.dirname(sys.executable)))
    assert "fuzzydist" not in output(program("systemd-analyze"), "verify", *units)
