"""Hides Pillow's warnings about odd metadata and large images, which fuzzydist judges for itself."""

import threading
import warnings
from contextlib import ExitStack


class _Quietly:
    """`catch_warnings` in two threads would leave the program's filters changed. So all threads share one."""

    def __init__(self) -> None:
        self._lock, self._threads, self._hiding = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._threads:
                self._hiding.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", module=r"(PIL|pillow_heif|tifffile|fuzzydist\.descriptors)\b")
            self._threads += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._threads -= 1
            if not self._threads:
                self._hiding.close()


quietly = _Quietly()
