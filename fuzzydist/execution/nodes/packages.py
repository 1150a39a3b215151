"""Checking the packages of each node that a job works on, also of one that joins while the job runs."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from fuzzydist import requirements
from fuzzydist.errors import FuzzydistError
from fuzzydist.execution.nodes.inventory import Node

_fit_nodes: set[str] = set()  # a program may run many commands on one cluster


class PackageChecks:
    def __init__(self, ray: Any) -> None:
        # The check travels as code, since a node may lack fuzzydist, or be unable to import it.
        ray.cloudpickle.register_pickle_by_value(requirements)
        self._ray, self._needed = ray, list(requirements.needed().values())
        self._unmet = ray.remote(num_cpus=0)(requirements.unmet)
        self._asked: dict[Any, Node] = {}  # by task
        self._seen: set[str] = set()

    def require(self, nodes: Iterable[Node], seconds: float = 0) -> None:
        """Ask the nodes that are new, and raise if one has answered that it lacks a package.

        The job's first nodes are waited for. Later ones get only `seconds`, as they may be installing packages.
        """
        ray, are_first = self._ray, not self._seen
        for node in nodes:
            if node.id not in self._seen and node.id not in _fit_nodes:
                there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node.id, soft=False)
                self._asked[self._unmet.options(scheduling_strategy=there).remote(self._needed)] = node
            self._seen.add(node.id)
        if not self._asked:
            return
        answered, _ = ray.wait(list(self._asked), num_returns=len(self._asked), timeout=None if are_first else seconds)
        for task in answered:
            with suppress(ray.exceptions.RayError):  # the node has left, or the job's own tasks will show the cause
                if lacking := ray.get(task):
                    raise FuzzydistError(requirements.lack_message(lacking, f"the node {self._asked[task].address}"))
                _fit_nodes.add(self._asked[task].id)
            del self._asked[task]
