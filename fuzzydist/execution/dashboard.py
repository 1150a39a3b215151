"""The Ray Jobs API, with time limits on every request and its failures put in one line."""

import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from fuzzydist.errors import FuzzydistError, UsageError

log = logging.getLogger(__name__)

_ADDRESS = "RAY_API_SERVER_ADDRESS"
_CONNECT_SECONDS = 10
_REPLY_SECONDS = 120
_OUTAGE_SECONDS = 120
_EXAMPLE = "such as http://HEAD:8265"
# Ray's own lines in a job's log.
_CHATTER = re.compile(r"Running entrypoint for job |\S+ \S+\s+INFO \w+\.py:\d+ -- ")


class _UnreachableError(FuzzydistError):
    pass


class _Client(JobSubmissionClient):
    def __init__(self, url: str) -> None:
        """Ray prefers the environment's address to the one it is given, and would send the job to another cluster."""
        before = os.environ.get(_ADDRESS)
        os.environ[_ADDRESS] = url
        try:
            super().__init__(url)
        finally:
            os.environ.pop(_ADDRESS) if before is None else os.environ.update({_ADDRESS: before})

    def _do_request(self, method: str, endpoint: str, **more: Any) -> Any:
        """Ray sets no time limit, and would wait for ever on a host that stays silent."""
        reply = _CONNECT_SECONDS if endpoint == "/api/version" else _REPLY_SECONDS
        return super()._do_request(method, endpoint, timeout=(_CONNECT_SECONDS, reply), **more)


class Dashboard:
    def __init__(self, address: str | None) -> None:
        if not address:
            raise UsageError(f"Give --address, the URL of the cluster's dashboard, {_EXAMPLE}.")
        if not re.fullmatch(r"https?://[^@?#\s]+", address):  # not quoted back: it may hold a password
            raise UsageError(f"--address takes the plain URL of the cluster's dashboard, {_EXAMPLE}.")
        self.url = address.rstrip("/")
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.WARNING)
        logging.getLogger("ray._private.runtime_env.packaging").setLevel(logging.WARNING)
        with self._explained():
            self._client = _Client(self.url)

    def submit(self, job_id: str, command: str, environment: dict[str, Any]) -> None:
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
        if cause is None:
            ending = f"exit status {info.driver_exit_code}" if info.driver_exit_code else _first_line(info.message)
            cause = (
                f"The job failed: {ending}. See `ray job status --address {self.url} {job_id}`, and submit it again."
            )
        return status, (UsageError if info.driver_exit_code == 2 else FuzzydistError)(cause)

    def _relay(self, job_id: str) -> tuple[Any, str | None]:
        """Polling outlasts a dropped connection, which Ray's log stream does not. The job's error is held back."""
        shown, cause = 0, None
        started = answered = time.monotonic()
        while True:
            try:
                with self._explained():
                    info = self._client.get_job_info(job_id)  # first, so that an ended job's log is whole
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
                    elif not _CHATTER.match(line):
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
        except (OSError, KeyError) as error:  # a KeyError: the reply is that of another kind of server
            raise _UnreachableError(
                f"No Ray dashboard answers at {self.url}. Check the address ({_EXAMPLE}), and that the cluster is up."
            ) from error
        except RuntimeError as error:
            raise _UnreachableError(
                f"{self.url} refused the request: {_first_line(str(error))}. Check that it is a Ray dashboard."
            ) from error


def _first_line(message: str | None) -> str:
    return (message or "no cause given").strip().partition("\n")[0][:200].rstrip(".: ")
