"""The long work that a page asks for. It runs in the command's own thread, where Ctrl-C and Ray work as in `run`."""

import logging
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from fuzzydist.errors import BusyError, FuzzydistError
from fuzzydist.execution.progress import watcher

log = logging.getLogger(__name__)


@dataclass
class TaskState:
    title: str
    is_running: bool = True
    line: str = ""
    share: float | None = None  # that is done of the present step
    warnings: list[str] = field(default_factory=list)
    outcome: str | None = None
    error: str | None = None


class _Warnings(logging.Handler):
    def __init__(self, state: TaskState) -> None:
        super().__init__(logging.WARNING)
        self._state, self._thread = state, threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self._state.warnings.append(record.getMessage())


class Tasks:
    def __init__(self) -> None:
        self.latest: TaskState | None = None
        self._queue: queue.Queue[tuple[TaskState, Callable[[], str]] | None] = queue.Queue()
        self._lock = threading.Lock()

    def start(self, title: str, work: Callable[[], str]) -> None:
        """The `work` returns its outcome in words."""
        with self._lock:
            if self.latest and self.latest.is_running:
                raise BusyError(f"Wait for this to end: {self.latest.title}.")
            self.latest = TaskState(title)
            self._queue.put((self.latest, work))

    def stop(self) -> None:
        self._queue.put(None)

    def work(self) -> None:
        """Carry out each task in this thread, until `stop`."""
        for state, work in iter(self._queue.get, None):
            self._carry_out(state, work)

    def _carry_out(self, state: TaskState, work: Callable[[], str]) -> None:
        def show(line: str, share: float | None) -> None:
            state.line, state.share = line, share

        package, handler, token = logging.getLogger("fuzzydist"), _Warnings(state), watcher.set(show)
        package.addHandler(handler)
        try:
            state.outcome = work()
        except FuzzydistError as error:
            state.error = str(error)
        except (
            Exception
        ) as error:  # the answers must go on being taken; only our own messages are known to hold no secret
            state.error = f"It failed with {type(error).__name__}. The terminal has more."
            package.removeHandler(handler)
            log.error("%s failed: %r", state.title, error)
        finally:
            package.removeHandler(handler)
            watcher.reset(token)
            state.is_running = False
