"""The Ray that a command works on. It is started, or joined, only once there is work to do."""

import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, TypeVar, cast

from fuzzydist.environment import environment_variable
from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.execution.local_ray import local_ray
from fuzzydist.execution.ray_internals import nodes_are_starting
from fuzzydist.options import BucketOptions, ClusterOptions

T = TypeVar("T")
R = TypeVar("R")

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 5
_START_SECONDS = 20 * 60  # the longest that an autoscaler may take over a first node
# Bounds on the tasks that wait on a cluster: a task's result can be committed for only half an hour.
_WAITING_PER_WORKER = 14
_WAITING_AT_MOST = 256
_GPU_CALLS_AT_ONCE = 64


class WorkerLostError(FuzzydistError):
    """A task's process or node died."""


class Cluster(AbstractContextManager["Cluster"]):
    """A context in which tasks run. It shuts down only a Ray that it started or joined itself."""

    def __init__(self, options: ClusterOptions | None = None) -> None:
        options = options or ClusterOptions()
        self._resources = tuple(sorted((options.resources or {}).items()))
        self.worker_wait = options.worker_wait
        self._tasks_done = 0
        self._address = options.address or os.environ.get("RAY_ADDRESS") or "local"
        self._cap = options.workers
        self._ray: Any = None
        self._home: str | None = None  # the user's home folder; set only if this object started Ray
        self._running: list[Any] = []
        self._cleanup = ExitStack()
        self._held: dict[Hashable, Any] = {}
        self._holding = ExitStack()

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            self.release()

    def held(self, key: Hashable, context: Callable[[], AbstractContextManager[T]]) -> T:
        """Enter a context once for each key, and stay in it until `release`. So GPU actors outlast a step of a job."""
        if key not in self._held:
            self.release()
            self._held[key] = self._holding.enter_context(context())
        return cast(T, self._held[key])

    def release(self) -> None:
        self._held.clear()
        self._holding.close()

    @property
    def may_grow(self) -> bool:
        """Whether this is a cluster that we joined, and so may have an autoscaler."""
        return self._home is None

    @property
    def restricts_nodes(self) -> bool:
        return bool(self._resources)

    @property
    def tasks_take_gpus(self) -> bool:
        return "GPU" in dict(self._resources)

    @property
    def ray(self) -> Any:
        """The `ray` module, connected."""
        if self._ray is None:
            # Under `uv run`, Ray would upload the working directory and move its workers into the copy.
            with environment_variable("RAY_ENABLE_UV_RUN_RUNTIME_ENV", os.getenv("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")):
                import ray

            if not ray.is_initialized():
                with _signal_handler_kept():
                    self._start(ray) if self._address == "local" else self._join(ray)
            self._ray = ray
        return self._ray

    def workers(self) -> int:
        """How many tasks can run at once now. Nodes may join and leave; with none to work on, wait for one."""
        cores = sum(self.nodes().values()) or self._await_node()
        return min(cores, self._cap or cores)

    def nodes(self) -> dict[str, int]:
        """Return how many tasks fit on each node that has room for any, by node id."""
        needs = [("CPU", 1), *self._resources]
        room = {
            node["NodeID"]: min(int(node["Resources"].get(name, 0) / amount + 1e-9) for name, amount in needs)
            for node in self.ray.nodes()
            if node["Alive"]
        }
        return {node: tasks for node, tasks in room.items() if tasks}

    def gpus(self) -> dict[str, int]:
        """Return the number of GPUs on each node that has any, by node id."""
        counts = {node["NodeID"]: int(node["Resources"].get("GPU", 0)) for node in self.ray.nodes() if node["Alive"]}
        return {node: count for node, count in counts.items() if count}

    def has_real_gpu(self, node: str) -> bool:
        """Ray gives a node an accelerator type only if it finds such a device. `num_gpus` alone gives logical GPUs."""
        resources = (name for each in self.ray.nodes() if each["NodeID"] == node for name in each["Resources"])
        return any(name.startswith("accelerator_type:") for name in resources)

    def slots(self) -> int:
        """How many tasks to keep in flight. Waiting tasks keep the workers busy, and make an autoscaler add nodes.

        The number grows as the job finishes tasks. Unlike `request_resources`, this demand adds up over all jobs of
        a cluster, and it ends when a driver is killed.
        """
        workers = self.workers()
        waiting = 2 * workers
        if self.may_grow:
            waiting += min(self._tasks_done, _WAITING_PER_WORKER * workers, _WAITING_AT_MOST)
        return min(waiting, self._cap or waiting)

    def submit(self, function: Callable[..., Any], *arguments: Any, retries: int = 0) -> Any:
        ray, buckets = self.ray, BucketOptions.in_force()
        if self._cap:
            while len(self._running) >= self._cap:
                self._running = ray.wait(self._running, fetch_local=False)[1]
        task = _remote(ray, retries, self._resources).remote(self._home, buckets, function, *arguments)
        if self._cap:
            self._running.append(task)
        return task

    def finished(self, tasks: Iterable[Any], seconds: float) -> list[Any]:
        """Wait up to `seconds` for a task to end, and return all that have ended."""
        waiting = list(tasks)
        if not waiting or not self.ray.wait(waiting, timeout=seconds)[0]:
            return []
        return list(self.ray.wait(waiting, num_returns=len(waiting), timeout=0)[0])

    def result(self, task: Any) -> Any:
        errors = self.ray.exceptions
        try:
            value = self.ray.get(task)
        except errors.RayTaskError as error:
            if isinstance(error.cause, FuzzydistError):
                raise error.cause from None
            raise
        except errors.RayError as error:
            if isinstance(error, errors.RuntimeEnvSetupError):
                raise FuzzydistError("Ray could not set up the workers' environment. See its logs.") from error
            raise WorkerLostError(
                f"Workers keep dying ({type(error).__name__}). Check their memory, or lower --workers. "
                "A disk that stalls for longer than --image-timeout ends them too."
            ) from error
        self._tasks_done += 1
        return value

    def cancel(self, tasks: Iterable[Any]) -> None:
        """Cancel tasks whose results are no longer wanted, to free a shared cluster."""
        for task in tasks:
            with suppress(Exception):  # the cluster may be what has failed
                self.ray.cancel(task)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, R]]:
        """Yield each item with its result, as they finish. A task whose worker dies is run again."""
        running: dict[Any, T] = {}

        def drain(down_to: int) -> Iterator[tuple[T, R]]:
            while len(running) > down_to:
                self.workers()  # raises if no node is left and none comes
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
        return _remote_actor(self.ray, self._resources).remote(self._home, BucketOptions.in_force(), cls, *arguments)

    def gpu_actor(self, cls: type) -> Any:
        """Start an actor on one GPU, whose methods run on threads. It takes no core, as tasks may hold them all."""
        actor_class = self.ray.remote(num_cpus=0, num_gpus=1, max_concurrency=_GPU_CALLS_AT_ONCE)(_Actor)
        return actor_class.remote(self._home, BucketOptions(), cls)

    def kill(self, actor: Any) -> None:
        with suppress(Exception):  # the cluster may be what has failed
            self.ray.kill(actor)

    def await_gpu(self) -> None:
        """Wait for a node with a GPU. The caller's waiting actor is what an autoscaler sees."""
        self._await(self.gpus, "a GPU", ", or give --device cpu")

    def _await_node(self) -> int:
        needs = " and ".join(["a CPU", *(f"{name}={amount:g}" for name, amount in self._resources)])
        demand = (
            [_remote(self.ray, 0, self._resources).remote(self._home, BucketOptions(), int)] if self.may_grow else []
        )
        try:
            return self._await(self.nodes, needs, ", or change `resources`" if self._resources else "")
        finally:
            self.cancel(demand)

    def _await(self, find: Callable[[], dict[str, int]], needs: str, other_remedy: str) -> int:
        started = last_sign = time.monotonic()
        if self.may_grow:
            log.info("Waiting for a node with %s.", needs)
            while time.monotonic() - last_sign < self.worker_wait:
                time.sleep(0.5)
                if count := sum(find().values()):
                    return count
                if time.monotonic() - started < _START_SECONDS and nodes_are_starting(self.ray):
                    last_sign = time.monotonic()
        raise FuzzydistError(
            f"No node has {needs}, and none came in {time.monotonic() - started:.0f} s. "
            f"Add such a node, or let the autoscaler start one{other_remedy}."
        )

    def _start(self, ray: Any) -> None:
        log.info("Starting Ray on this machine.")
        self._home = os.path.expanduser("~")
        self._cleanup.enter_context(local_ray(ray, self._cap))
        self._cap = None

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


def this_node(ray: Any) -> str:
    return str(ray.get_runtime_context().get_node_id())


def on_node(ray: Any, node: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Start a light task on one node. It takes no core, so it also runs on a head that has none."""
    there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
    light = _remote(ray, 3, ()).options(num_cpus=0, scheduling_strategy=there)
    return light.remote(None, BucketOptions(), function, *arguments)


@contextmanager
def _signal_handler_kept() -> Iterator[None]:
    """Restore the SIGTERM handler, which `ray.init` replaces."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@cache
def _remote(ray: Any, retries: int, resources: tuple[tuple[str, float], ...]) -> Any:
    return ray.remote(max_retries=retries, **_needs(resources))(_task)


@cache
def _remote_actor(ray: Any, resources: tuple[tuple[str, float], ...]) -> Any:
    return ray.remote(**_needs(resources))(_Actor)


def _needs(resources: tuple[tuple[str, float], ...]) -> dict[str, Any]:
    rest = dict(resources)
    return {"num_cpus": 1, "num_gpus": rest.pop("GPU", None), "memory": rest.pop("memory", None), "resources": rest}


def _task(home: str | None, buckets: BucketOptions, function: Callable[..., R], *arguments: Any) -> R:
    _prepare_worker(home)
    with buckets.applied():
        return function(*arguments)


class _Actor:
    def __init__(self, home: str | None, buckets: BucketOptions, cls: type, *arguments: Any) -> None:
        _prepare_worker(home)
        self._for_life = ExitStack()
        self._for_life.enter_context(buckets.applied())
        self.inner = cls(*arguments)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self.inner, method)(*arguments)


@cache
def _prepare_worker(home: str | None) -> None:
    import numpy  # noqa: F401 (its BLAS must be loaded to be limited)
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    if home:  # a local Ray starts with a temporary home, but the user's ~/.aws must be found
        os.environ["HOME"] = home
