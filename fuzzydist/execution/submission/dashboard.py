"""The Ray Jobs API, with a timeout on every request and a one-line message for every failure."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ray.exceptions import AuthenticationError

from fuzzydist.environment import environment_variable
from fuzzydist.errors import FuzzydistError, UsageError, first_line
from fuzzydist.execution.ray_internals import job_client

log = logging.getLogger(__name__)

SETUP_SECONDS = 3600  # for a node to install a job's packages: 5 GB with PyTorch, for which Ray would allow 600
_CONNECT_SECONDS = 10
_REPLY_SECONDS = 120
_OUTAGE_SECONDS = 120
_EXAMPLE = "such as http://HEAD:8265"
_RAY_LOG_LINE = re.compile(r"Running entrypoint for job |\S+ \S+\s+INFO \w+\.py:\d+ -- ")


class _UnreachableError(FuzzydistError):
    pass


class Dashboard:
    def __init__(self, address: str | None) -> None:
        if not address:
            raise UsageError(f"Give --address, the URL of the cluster's dashboard, {_EXAMPLE}.")
        if not re.fullmatch(r"https?://[^@?#\s]+", address):  # the error omits the address, which may hold a password
            raise UsageError(f"--address takes the plain URL of the cluster's dashboard, {_EXAMPLE}.")
        self.url = address.rstrip("/")
        # Ray prefers this variable, or RAY_ADDRESS, to the URL it is given, and could send the job to another cluster.
        with self._explained(), environment_variable("RAY_API_SERVER_ADDRESS", self.url):
            self._client = job_client(self.url, _CONNECT_SECONDS, _REPLY_SECONDS)

    def submit(self, job_id: str, command: str, environment: dict[str, Any]) -> None:
        environment = environment | {"config": {"setup_timeout_seconds": SETUP_SECONDS}}
        with self._explained():
            self._client.submit_job(entrypoint=command, submission_id=job_id, runtime_env=environment)
        log.info("Submitted. From anywhere: ray job status|logs|stop --address %s %s", self.url, job_id)

    def follow(self, job_id: str) -> tuple[str, FuzzydistError | None]:
        """Log a job's output until it ends, and return its status and failure. An interrupt stops the job too."""
        try:
            info, cause = self._relay(job_id)
        except KeyboardInterrupt:
            with suppress(FuzzydistError), self._explained():
                self._client.stop_job(job_id)
            raise
        status = str(info.status.value)
        if status == "SUCCEEDED":
            return status, None
        if status == "STOPPED":
            return status, FuzzydistError("The job was stopped. What it finished is kept; submit it again to go on.")
        cause = cause or self._unexplained_failure(job_id, info)
        return status, (UsageError if info.driver_exit_code == 2 else FuzzydistError)(cause)

    def _unexplained_failure(self, job_id: str, info: Any) -> str:
        """Describe the failure of a job that has printed no error line of its own."""
        details = f"`ray job status --address {self.url} {job_id}`"
        if info.error_type == "JOB_SUPERVISOR_ACTOR_START_TIMEOUT":
            return (
                "The head did not start the job in time, as when --install-deps is slow. "
                f"Start the head with RAY_JOB_START_TIMEOUT_SECONDS={SETUP_SECONDS}, or install the packages on it."
            )
        if info.error_type == "RUNTIME_ENV_SETUP_FAILURE":
            return (
                f"The head could not install the job's code or packages. Fix the cause that {details} shows. "
                "Ray remembers the failure for 10 minutes."
            )
        ending = f"exit status {info.driver_exit_code}" if info.driver_exit_code else first_line(info.message)
        return f"The job failed: {ending}. See {details}, and submit it again."

    def _relay(self, job_id: str) -> tuple[Any, str | None]:
        """Poll the log, as Ray's stream ends on a dropped connection. Return the job's details and error line."""
        shown, cause = 0, None
        started = answered = time.monotonic()
        while True:
            try:
                with self._explained():
                    info = self._client.get_job_info(job_id)  # before the log, so that no last lines are missed
                    text = self._client.get_job_logs(job_id)
            except _UnreachableError as error:
                if time.monotonic() - answered > _OUTAGE_SECONDS:
                    raise FuzzydistError(
                        f"Lost touch with {self.url}. The job may still run: ask `ray job status {job_id}`, "
                        "or submit it again, which does no harm."
                    ) from error
            else:
                answered = time.monotonic()
                end = len(text) if info.status.is_terminal() else text.rfind("\n") + 1
                for line in text[shown:end].splitlines():
                    if line.startswith("error: "):
                        cause = line.removeprefix("error: ")
                    elif not _RAY_LOG_LINE.match(line):
                        log.info("%s", line)
                shown = max(shown, end)
                if info.status.is_terminal():
                    return info, cause
            time.sleep(min(0.5 + (time.monotonic() - started) / 100, 5))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except AuthenticationError as error:
            raise FuzzydistError(
                f"The token for {self.url} is wrong or missing. Set RAY_AUTH_TOKEN to the cluster's, "
                "or RAY_AUTH_MODE=disabled if it has none."
            ) from error
        except (OSError, KeyError) as error:  # a KeyError means that another kind of server replied
            raise _UnreachableError(
                f"No Ray dashboard answers at {self.url}. Check the address ({_EXAMPLE}), and that the cluster is up."
            ) from error
        except RuntimeError as error:
            raise _UnreachableError(
                f"{self.url} refused the request: {first_line(error)}. Check that it is a Ray dashboard."
            ) from error
