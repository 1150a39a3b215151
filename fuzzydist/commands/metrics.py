"""`metrics`: the outcome of a job's latest runs, for Prometheus. It comes from the records, so it outlasts a run."""

import itertools
import logging
import re
import threading
from collections.abc import Iterator
from datetime import datetime

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from fuzzydist.errors import FuzzydistError, UsageError
from fuzzydist.models.model import Model
from fuzzydist.option_kinds import Place, Places
from fuzzydist.storage.location import locate, locations, storage
from fuzzydist.summary import Summary
from fuzzydist.tables.runs import RunRecord, read_records

log = logging.getLogger(__name__)

_SEARCHED = 200  # records of each table
_GAUGES = {
    "records_readable": "0 if the job's folder cannot be read, or has no run.",
    "last_success_timestamp_seconds": "When a run last ended well, or 0.",
    "last_run_timestamp_seconds": "When the latest run started.",
    "last_run_unfinished": "1 if the latest run is running, or was killed.",
    "last_run_failed": "1 if the run that ended last failed, or was stopped.",
    "last_run_processed_images": "The images that it scored or indexed.",
    "last_run_failed_images": "The images that it could not read.",
    "drift_ratio": "The unusual share of the new images, when it was last measured.",
    "drift_warning": "1 if that gave a warning.",
    "model_held_back": "1 while the latest training's model is held back.",
}


class MetricsSummary(Summary):
    jobs: dict[str, dict[str, float]]  # by folder: each gauge, by its name without "fuzzydist_"
    out: str | None = None

    def __str__(self) -> str:
        return f"{self.out}: the metrics of {len(self.jobs)} jobs" if self.out else _text(self).decode().rstrip()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, description in _GAUGES.items():
            gauge = GaugeMetricFamily(f"fuzzydist_{name}", description, labels=["out"])
            for folder, values in self.jobs.items():
                if name in values:
                    gauge.add_metric([folder], values[name])
            yield gauge


class _Jobs(Collector):
    def __init__(self, folders: list[str]) -> None:
        self.folders = folders

    def read(self) -> MetricsSummary:
        return MetricsSummary({folder: _gauges(folder) for folder in self.folders})

    def collect(self) -> Iterator[GaugeMetricFamily]:
        return self.read().collect()


def metrics(jobs: Places, *, out: Place | None = None, listen: str | None = None) -> MetricsSummary:
    """Return the metrics of these `run` folders. `out` names a file for them.

    With `listen` (`HOST:PORT`), serve them until the process is stopped. Each request reads the records again.
    """
    collector = _Jobs(locations(jobs))
    if listen is not None:
        if out is not None or not (address := re.fullmatch(r"\[?(.+?)\]?:(\d{1,5})", listen)):
            raise UsageError("--listen takes HOST:PORT, such as 127.0.0.1:9377, and does not go with --out.")
        _serve(collector, address[1], int(address[2]))
    summary = MetricsSummary(collector.read().jobs, None if out is None else locate(out))
    if summary.out:
        storage(summary.out).write(summary.out, _text(summary))
    return summary


def _serve(collector: _Jobs, host: str, port: int) -> None:
    registry = CollectorRegistry()
    registry.register(collector)
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, OverflowError) as error:
        raise FuzzydistError(f"Cannot listen on {host}:{port}: {error}. Name another address.") from error
    log.info("Serving the metrics at http://%s:%d/metrics", host, server.server_port)
    try:
        threading.Event().wait()
    finally:
        server.shutdown()


def _text(summary: MetricsSummary) -> bytes:
    return generate_latest(summary)


def _gauges(folder: str) -> dict[str, float]:
    """A job that cannot be read must raise an alert, and hide no other job."""
    try:
        tables = (f"{folder}/{name}" for name in ("results", "index", "train-index"))
        records = [record for table in tables for record in itertools.islice(read_records(table), _SEARCHED)]
        records = [record for record in records if record.by == "run"]  # an Apply must not hide a job that has stopped
        if not records:
            raise FuzzydistError(f"{folder} has no record of a run. Name the folder that a job has as its `out`.")
        model = Model.find(f"{folder}/model")
    except FuzzydistError as error:
        log.warning("%s", error)
        return {"records_readable": 0}
    latest = max(records, key=lambda record: record.id)
    # Of runs that overlap, the later one stops at once. The one that goes on has the night's outcome.
    ended = sorted((record for record in records if record.ended), key=_end, reverse=True)
    gauges = {
        "records_readable": 1,
        "last_success_timestamp_seconds": next((_end(record)[0] for record in ended if record.outcome == "done"), 0),
        "last_run_timestamp_seconds": datetime.fromisoformat(latest.started).timestamp(),
        "last_run_unfinished": int(latest.outcome == "unfinished"),
        "model_held_back": int(bool(model and model.held_back)),
    }
    for record in ended[:1]:
        gauges["last_run_failed"] = int(record.outcome != "done")
        gauges |= {"last_run_processed_images": record.processed, "last_run_failed_images": record.failed}
    if measured := next((record for record in ended if record.drift_share is not None), None):
        gauges |= {"drift_ratio": measured.drift_share or 0, "drift_warning": int(bool(measured.drift))}
    return gauges


def _end(record: RunRecord) -> tuple[float, str]:
    return datetime.fromisoformat(record.ended or record.started).timestamp(), record.id
