"""Asking Ray's autoscaler whether a node is on its way."""

import json
from typing import Any


def nodes_are_starting(ray: Any) -> bool:
    """Ray has two autoscalers. Both report on a cluster of fixed size too, where nothing is ever starting."""
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.autoscaler.v2.utils import is_autoscaler_v2
    from ray.experimental.internal_kv import _internal_kv_get

    if is_autoscaler_v2():
        status = get_cluster_status(ray.get_runtime_context().gcs_address)
        return bool(status.pending_launches or status.pending_nodes)
    stored = _internal_kv_get(ray._private.ray_constants.DEBUG_AUTOSCALING_STATUS)
    report = json.loads(stored or "{}").get("autoscaler_report") or {}
    return bool(report.get("pending_launches") or report.get("pending_nodes"))
