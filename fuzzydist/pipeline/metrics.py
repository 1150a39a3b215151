"""Counters for Ray's metrics, which its dashboard and Prometheus show as `ray_fuzzydist_*`."""

from fuzzydist.pipeline.summaries import Tally


class Metrics:
    def __init__(self, step: str) -> None:
        from ray.util.metrics import Counter

        self.step = step
        self.processed = Counter("fuzzydist_images_processed", "Images whose row was committed.", ("step",))
        self.failed = Counter("fuzzydist_images_failed", "Images that got an error row.", ("step", "kind"))
        self.unknown = Counter("fuzzydist_images_unknown", "Images with every class ruled out.", ("step",))

    def count(self, tally: Tally) -> None:
        for counter, amount in ((self.processed, tally.processed), (self.unknown, tally.labels[None])):
            if amount:  # Ray refuses an increment of 0
                counter.inc(amount, {"step": self.step})
        for kind, amount in tally.failures.items():
            self.failed.inc(amount, {"step": self.step, "kind": kind})
