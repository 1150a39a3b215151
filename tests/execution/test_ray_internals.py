"""The private parts of Ray that `ray_internals` uses. When a test here fails, Ray has changed one of them."""

import ast
import inspect
import logging
import re
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest

import fuzzydist
from fuzzydist.execution import ray_internals

PACKAGE = Path(fuzzydist.__file__).parent
PARAMETERS = {
    "ray._private.authentication.authentication_utils.is_token_auth_enabled": [],
    "ray._private.utils.get_num_cpus": ["override_docker_cpu_warning", "truncate"],
    "ray.autoscaler.v2.sdk.get_cluster_status": ["gcs_address", "timeout"],
    "ray.autoscaler.v2.utils.is_autoscaler_v2": ["fetch_from_server", "gcs_client"],
    "ray.experimental.internal_kv._internal_kv_get": ["key", "namespace"],
    "ray.job_submission.JobSubmissionClient._do_request": ["self", "method", "endpoint", "data", "json_data", "kwargs"],
}
STATUS_KEY = "ray._private.ray_constants.DEBUG_AUTOSCALING_STATUS"
CONFIG = "ray._raylet.Config"  # compiled; the tests on the oldest Ray use it
PRIVATE = re.compile(r"\bray(\.\w+)*\._(?!_)|\bray\.(autoscaler|core|dashboard|experimental|scripts)\b")


def imported_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def uses_private_ray(source):
    """Look at imports, at dotted names even inside strings, and at the keyword arguments of `ray.init`."""
    text = "\n".join([source, *imported_names(source)])
    return bool(PRIVATE.search(text) or re.search(r"\bray\.init\(((?!\)\n).)*\b_\w+=|\b_do_request\b", text, re.DOTALL))


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_private_function_keeps_its_place_and_parameters(name):
    assert list(inspect.signature(resolve_name(name)).parameters) == PARAMETERS[name]


def test_every_private_import_is_checked_here():
    names = {name for name in imported_names(inspect.getsource(ray_internals)) if PRIVATE.search(name)}
    assert names <= {*PARAMETERS, STATUS_KEY, CONFIG}


@pytest.mark.parametrize(
    "report", ["ray.autoscaler.v2.schema.ClusterStatus", "ray.autoscaler._private.autoscaler.AutoscalerSummary"]
)
def test_both_autoscalers_report_pending_nodes(report):
    assert {"pending_launches", "pending_nodes"} <= set(inspect.signature(resolve_name(report)).parameters)


def test_the_first_autoscaler_stores_its_report_where_it_is_read():
    assert isinstance(resolve_name(STATUS_KEY), str)
    monitor = inspect.getsource(import_module("ray.autoscaler._private.monitor"))
    assert "DEBUG_AUTOSCALING_STATUS" in monitor
    assert '"autoscaler_report"' in monitor


def test_no_node_is_starting_on_a_cluster_of_fixed_size(ray):
    assert ray_internals.nodes_are_starting(ray) is False


@pytest.mark.parametrize("name", ray_internals.CHATTY_LOGGERS)
def test_a_silenced_logger_is_still_in_use(name):
    assert any(value is logging.getLogger(name) for value in vars(import_module(name)).values())


@pytest.mark.parametrize(
    "source",
    [
        "cluster.ray._private.utils",
        "from ray import _raylet",
        "from ray.autoscaler.v2 import sdk",
        "getLogger('ray.dashboard.modules')",
        "ray.init(\n    num_cpus=int(cores),\n    _temp_dir=folder,\n)",
    ],
)
def test_a_private_name_is_recognised(source):
    assert uses_private_ray(source)


def test_no_other_module_uses_private_parts_of_ray():
    users = [path.name for path in PACKAGE.rglob("*.py") if uses_private_ray(path.read_text())]
    assert users == ["ray_internals.py"]


def test_no_module_imports_mock():
    for path in PACKAGE.rglob("*.py"):
        assert not [name for name in imported_names(path.read_text()) if name.startswith(("unittest", "mock"))], path
