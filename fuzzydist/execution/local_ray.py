"""A Ray on this machine, for one command: quick to start, and closed to the network."""

import logging
import os
import secrets
import site
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

HUGE_PAGES = "glibc.malloc.hugetlb=1"
_OBJECT_STORE_BYTES = 512 << 20  # it holds only the network and the tasks' lists of images


@contextmanager
def local_ray(ray: Any, workers: int | None) -> Iterator[None]:
    """Run Ray on the cores that this process is granted, or on `workers` of them."""
    with tempfile.TemporaryDirectory(prefix="fuzzydist-home-") as home:
        try:
            with _kept_to_this_machine(ray, Path(home)), _without_cluster_services(ray):
                ray.init(
                    "local",
                    num_cpus=_cores(ray, workers),
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                )
            yield
        finally:
            ray.shutdown()


def _cores(ray: Any, workers: int | None) -> int:
    """Ray respects a container's quota, but not the CPU set of a process."""
    granted = int(ray._private.utils.get_num_cpus(override_docker_cpu_warning=True))
    if hasattr(os, "sched_getaffinity"):
        granted = min(granted, len(os.sched_getaffinity(0)))
    return max(min(granted, workers or granted), 1)


@contextmanager
def _without_cluster_services(ray: Any) -> Iterator[None]:
    """Leave out the autoscaler, the log relay, the API server and the metrics, which take over half of a start.

    `ray.init` has no switch for them. A Ray that names them otherwise only starts them again.
    """
    node = ray._private.node.Node
    with ExitStack() as stack:
        for service in ("start_monitor", "start_log_monitor", "start_api_server"):
            stack.enter_context(patch.object(node, service, create=True))
        # The node's agent then runs as it does where Ray is installed without its dashboard.
        stack.enter_context(
            patch.object(ray._private.utils, "get_dashboard_dependency_error", ImportError, create=True)
        )
        # The node waits two seconds for its agents. It does without them on the release where that is known to
        # work, unless the user's settings call for a runtime environment.
        hooked = {"RAY_RUNTIME_ENV_HOOK", "RAY_JOB_CONFIG_JSON_ENV_VAR"} & os.environ.keys()
        if ray.__version__.startswith("2.61.") and not (
            hooked or ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
        ):
            services = ray._private.services
            start = partial(_without_agents, services.start_ray_process)
            stack.enter_context(patch.object(services, "start_ray_process", start))
        yield


def _without_agents(start: Callable[..., Any], command: list[str], kind: str, **settings: Any) -> Any:
    """The node demands a process for each, whose input ends with the node. A port of -1 is none; later flags win."""
    if kind != "raylet":
        return start(command, kind, **settings)
    agents = [f"--{name}_agent_command=cat" for name in ("dashboard", "runtime_env")]
    ports = ("metrics_agent", "metrics_export", "dashboard_agent_listen", "runtime_env_agent")
    node = start([*command, *agents, *(f"--{name}_port=-1" for name in ports)], kind, **settings)
    time.sleep(0.1)  # if it has not registered when Ray first looks, Ray looks again only after a second
    return node


@contextmanager
def _kept_to_this_machine(ray: Any, home: Path) -> Iterator[None]:
    """Make the processes that Ray starts listen on loopback only, and contact nothing.

    Ray asks cloud metadata addresses where it is, even with usage statistics off, unless it finds a bootstrap
    file in the home folder. That file would mislead the user's own Ray, so these processes get another home.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    (home / ".ray").mkdir(mode=0o700)
    (home / ".ray" / "auth_token").touch(mode=0o600)
    (home / ".ray" / "auth_token").write_text(_users_token())
    settings = {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Actors get processes of their own. The tasks' processes outlast a short training, with the network loaded.
        "RAY_idle_worker_killing_time_threshold_ms": "20000",
        # Huge pages for the weights make the network about 3% faster.
        "GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", HUGE_PAGES),
    }
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        # Ray read its environment when it was imported.
        with patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False):
            yield
    finally:
        for name, value in before.items():  # only these: Ray sets others, which it needs later
            os.environ.pop(name) if value is None else os.environ.update({name: value})


@cache
def _users_token() -> str:
    """Return the token in the real home folder, making it as Ray would: a process keeps its first for good."""
    path, token = Path(os.path.expanduser("~/.ray/auth_token")), secrets.token_hex(32)
    with suppress(OSError):  # it exists, or the folder is read-only
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as file:
            file.write(token.encode())
            os.link(file.name, path)
    with suppress(OSError):
        token = path.read_text()
    return token
