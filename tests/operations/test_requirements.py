"""The check of a cluster's packages. `test_submit.py` has it on a head, and `test_nodes.py` on a worker."""

import ast
import json
import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from fuzzydist import requirements
from fuzzydist.commands.submit import _to_install
from fuzzydist.descriptors.registry import recipe_class
from fuzzydist.execution.gpus.actor import missing_packages
from tests.support.deployment import ROOT, broken_package


def check_of_head(folder, *more_packages):
    settings = os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{ROOT}"}
    command = [sys.executable, "-m", requirements.__name__, *more_packages]
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    return done.returncode, done.stderr


def test_this_environment_passes(tmp_path):
    assert check_of_head(tmp_path) == (0, "")


def test_one_line_names_every_old_package_though_none_can_be_imported(tmp_path):
    for name, old in {"deltalake": "1.2.1", "numpy": "1.26.4", "pydantic": "1.10.2", "torch": "2.4.0+cu121"}.items():
        broken_package(tmp_path, name, old)
    assert check_of_head(tmp_path, "torch") == (
        1,
        "error: The cluster lacks deltalake>=1.7 (it has 1.2.1), numpy>=2.2 (it has 1.26.4), "
        "pydantic>=2.12 (it has 1.10.2), torch>=2.13 (it has 2.4.0+cu121) on its head. "
        "Install that on its nodes, or use `submit --install-deps`.\n",
    )


def test_a_cluster_may_have_a_later_ray_but_not_an_earlier_one(tmp_path):
    assert check_of_head(broken_package(tmp_path / "later", "ray", "3.0.0.dev0")) == (0, "")
    assert check_of_head(broken_package(tmp_path / "earlier", "ray", "2.9.3")) == (
        1,
        "error: The cluster runs Ray 2.9.3, but fuzzydist needs 2.52 or later. Upgrade its nodes.\n",
    )


def test_the_check_can_be_read_by_a_python_that_it_refuses():
    tree = ast.parse(Path(requirements.__file__).read_text(), feature_version=(3, 9))
    assert not [node for node in ast.walk(tree) if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr)]
    assert not [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and "fuzzydist" in node.module]


def test_another_build_or_a_pre_release_will_do(tmp_path, monkeypatch):
    broken_package(tmp_path, "onnxruntime_gpu", "1.30.0")
    broken_package(tmp_path, "pillow_heif", "2.0.0rc1")
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert requirements.unmet(["onnxruntime>=1.23", "pillow-heif>=1.1", "torch>=2.13"]) == ["torch"]


def test_a_gpus_node_needs_the_clients_release_of_pytorch(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(broken_package(tmp_path, "torch", "2.20.1"))
    assert missing_packages(("torch",)) == ""
    monkeypatch.setenv(requirements.VARIABLE, json.dumps(["torch>=2.21; extra == 'torch'"]))
    assert missing_packages(("torch",)) == "torch>=2.21 (it has 2.20.1)"


@pytest.mark.parametrize(
    ("descriptor", "device", "expected"),
    [
        ("dinov2", None, {"onnxruntime"}),
        ("dinov2", "cuda", {"onnxruntime", "torch"}),
        ("hf:a/b", None, {"onnxruntime", "torch"}),
        ("onnx:a", "cuda", {"onnxruntime-gpu"}),
    ],
)
def test_install_deps_brings_the_runtime_that_the_job_needs_and_no_ray(descriptor, device, expected):
    pinned = _to_install(recipe_class(descriptor), device, False)
    names = {re.match(r"[\w-]+", each)[0] for each in pinned}
    assert names & {"onnxruntime", "onnxruntime-gpu", "torch", "ray", "pytest"} == expected
    assert f"deltalake=={version('deltalake')}" in pinned
