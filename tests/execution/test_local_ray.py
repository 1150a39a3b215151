import os

import pytest

from fuzzydist import FuzzydistError
from fuzzydist.execution import local_ray
from fuzzydist.execution.cluster import Cluster
from fuzzydist.options import ClusterOptions


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU sets")
def test_a_cpu_set_limits_the_cores(ray, monkeypatch):
    monkeypatch.setattr(ray._private.utils, "_get_docker_cpus", lambda: None)
    granted = os.sched_getaffinity(0)
    assert (local_ray._cores(ray, None), local_ray._cores(ray, 1)) == (len(granted), 1)
    os.sched_setaffinity(0, {min(granted)})
    try:
        assert local_ray._cores(ray, None) == local_ray._cores(ray, 8) == 1
    finally:
        os.sched_setaffinity(0, granted)


@pytest.mark.parametrize(("quota", "cores"), [("50000 100000", 1), ("350000 100000", 3), ("max 100000", 64)])
def test_a_containers_quota_limits_the_cores(ray, tmp_path, monkeypatch, quota, cores):
    (tmp_path / "cpu.max").write_text(quota)
    read, none = ray._private.utils._get_docker_cpus, str(tmp_path / "none")
    monkeypatch.setattr(ray._private.utils, "_get_docker_cpus", lambda: read(none, none, none, f"{tmp_path}/cpu.max"))
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert local_ray._cores(ray, None) == cores


def test_a_home_that_cannot_be_written_still_gives_a_token(monkeypatch):
    monkeypatch.setenv("HOME", __file__)
    assert len(local_ray._users_token.__wrapped__()) == 64


def test_a_map_fails_once_its_last_node_is_gone(ray, monkeypatch):
    with Cluster(ClusterOptions(resources={"GPU": 64}, worker_wait=0)) as cluster:
        answers = iter([{"a node": 1}])
        monkeypatch.setattr(cluster, "nodes", lambda: next(answers, {}))
        with pytest.raises(FuzzydistError, match="No node has a CPU and GPU=64"):
            list(cluster.map(abs, [-1]))
