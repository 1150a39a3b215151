"""The Ray that a command works on. It is started, or joined, only once there is work to do."""

import logging
import os
import secrets
import signal
import site
import socket
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from fuzzydist.errors import FuzzydistError, UsageError

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 5
_OBJECT_STORE_BYTES = 512 << 20  # it holds only the network and the tasks' lists of images


class WorkerLostError(FuzzydistError):
    """A task's process or node died."""


class Cluster:
    """A context in which tasks run. It shuts down only a Ray that it started or joined itself."""

    def __init__(self, address: str | None = None, workers: int | None = None) -> None:
        if workers is not None and workers < 1:
            raise UsageError(f"--workers must be at least 1, found {workers}.")
        self._address = address or os.environ.get("RAY_ADDRESS") or "local"
        self._cap = workers
        self._ray: Any = None
        self._home: str | None = None
        self._running: list[Any] = []
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def ray(self) -> Any:
        """The `ray` module, connected."""
        if self._ray is None:
            # Under `uv run`, Ray would upload the working directory and move its workers into the copy.
            os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
            import ray

            if not ray.is_initialized():
                with _signal_handler_kept():
                    self._start(ray) if self._address == "local" else self._join(ray)
            self._ray = ray
        return self._ray

    def workers(self) -> int:
        """How many tasks can run at once now. Nodes may join and leave."""
        cores = max(1, int(self.ray.cluster_resources().get("CPU", 0)))
        return min(cores, self._cap or cores)

    def slots(self) -> int:
        """How many tasks to keep in flight: those that wait keep workers busy, and make an autoscaler grow."""
        waiting = 2 * self.workers()
        return min(waiting, self._cap or waiting)

    def submit(self, function: Callable[..., Any], *arguments: Any, retries: int = 0) -> Any:
        ray = self.ray
        if self._cap:
            while len(self._running) >= self._cap:
                self._running = ray.wait(self._running, fetch_local=False)[1]
        task = _remote(ray, retries).remote(self._home, function, *arguments)
        if self._cap:
            self._running.append(task)
        return task

    def finished(self, tasks: Iterable[Any], seconds: float) -> list[Any]:
        """Return the tasks that have ended, after waiting for the first at most this long."""
        waiting = list(tasks)
        if not waiting or not self.ray.wait(waiting, timeout=seconds)[0]:
            return []
        return list(self.ray.wait(waiting, num_returns=len(waiting), timeout=0)[0])

    def result(self, task: Any) -> Any:
        errors = self.ray.exceptions
        try:
            return self.ray.get(task)
        except errors.RayTaskError as error:
            if isinstance(error.cause, FuzzydistError):
                raise error.cause from None
            raise
        except errors.RayError as error:
            if isinstance(error, errors.RuntimeEnvSetupError):
                raise FuzzydistError("Ray could not set up the workers' environment. See its logs.") from error
            raise WorkerLostError(
                f"Workers keep dying ({type(error).__name__}). Check their memory, or lower --workers."
            ) from error

    def cancel(self, tasks: Iterable[Any]) -> None:
        """Free a shared cluster of tasks whose results nobody will take."""
        for task in tasks:
            with suppress(Exception):  # the cluster may be what has failed
                self.ray.cancel(task)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, R]]:
        """Yield each item with its result, as they finish. A task whose worker dies is run again."""
        running: dict[Any, T] = {}

        def drain(down_to: int) -> Iterator[tuple[T, R]]:
            while len(running) > down_to:
                for task in self.finished(running, 1):
                    yield running.pop(task), self.result(task)

        try:
            for item in items:
                yield from drain(self.slots() - 1)
                running[self.submit(function, item, retries=5)] = item
            yield from drain(0)
        finally:
            self.cancel(running)

    def actor(self, cls: type, *arguments: Any) -> Any:
        """Start an actor on one core. Call its methods as `actor.call.remote(name, *arguments)`."""
        return _remote_actor(self.ray).remote(self._home, cls, *arguments)

    def _start(self, ray: Any) -> None:
        log.info("Starting Ray on this machine.")
        granted = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # Left to itself, Ray respects a container's quota but not a CPU set.
        cores = min(granted, self._cap or granted) if self._cap or granted != os.cpu_count() else None
        self._home, self._cap = str(Path.home()), None
        scratch_home = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fuzzydist-home-")))
        self._cleanup.callback(ray.shutdown)
        with _kept_to_this_machine(ray, scratch_home):
            ray.init(
                "local",
                num_cpus=cores,
                object_store_memory=_OBJECT_STORE_BYTES,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
            )

    def _join(self, ray: Any) -> None:
        remedy = "Give the head node's HOST:PORT (6379 by default), or use `fuzzydist submit` with its dashboard's URL"
        if "://" in self._address:
            raise UsageError(f"The cluster's address cannot be a URL here. {remedy}.")
        try:
            if self._address != "auto":  # Ray itself would try for minutes
                host, _, port = self._address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
            self._cleanup.callback(ray.shutdown)
            ray.init(self._address, log_to_driver=False, logging_level=logging.ERROR)
        except ray.exceptions.AuthenticationError as error:
            raise FuzzydistError(f"The cluster at {self._address} needs its token. Set RAY_AUTH_TOKEN.") from error
        except (OSError, ValueError) as error:
            raise FuzzydistError(f"No Ray cluster answers at {self._address}. {remedy}.") from error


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
    }
    before = {name: os.environ.get(name) for name in settings}
    constants = ray._private.ray_constants  # it read its environment when it was imported
    clusters_enabled, constants.ENABLE_RAY_CLUSTER = constants.ENABLE_RAY_CLUSTER, False
    os.environ.update(settings)
    try:
        yield
    finally:
        constants.ENABLE_RAY_CLUSTER = clusters_enabled
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


@cache
def _users_token() -> str:
    """Return the token in the real home folder, making it as Ray would: a process keeps its first for good."""
    path, token = Path.home() / ".ray" / "auth_token", secrets.token_hex(32)
    with suppress(OSError):  # it exists, or the folder is read-only
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as file:
            file.write(token.encode())
            os.link(file.name, path)
    return path.read_text() if path.exists() else token


@contextmanager
def _signal_handler_kept() -> Iterator[None]:
    """`ray.init` takes over SIGTERM."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@cache
def _remote(ray: Any, retries: int) -> Any:
    return ray.remote(num_cpus=1, max_retries=retries)(_task)


@cache
def _remote_actor(ray: Any) -> Any:
    return ray.remote(num_cpus=1)(_Actor)


def _task(home: str | None, function: Callable[..., R], *arguments: Any) -> R:
    _prepare_worker(home)
    return function(*arguments)


class _Actor:
    def __init__(self, home: str | None, cls: type, *arguments: Any) -> None:
        _prepare_worker(home)
        self.inner = cls(*arguments)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self.inner, method)(*arguments)


@cache
def _prepare_worker(home: str | None) -> None:
    import numpy  # noqa: F401 (its BLAS must be loaded to be limited)
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    if home:  # where ~/.aws is
        os.environ["HOME"] = home
