"""`review`: the report's page, served, on which classes are taught, checked and applied."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from fuzzydist.commands.jobs.applying import apply_log
from fuzzydist.commands.report import IMAGES
from fuzzydist.descriptors.names import located
from fuzzydist.option_kinds import Place, Places, check_range
from fuzzydist.options import DEFAULT_TEACHER
from fuzzydist.review.desk import Desk, DeskOptions
from fuzzydist.review.server import listening_socket, serving
from fuzzydist.review.words import TEACHER_IMAGES
from fuzzydist.settings import Settings, with_options
from fuzzydist.storage.location import locate, locations
from fuzzydist.summary import Summary


class ReviewSummary(Summary):
    location: str
    answers: int  # and labels, that were given on the page

    def __str__(self) -> str:
        return f"{self.location}: {self.answers:,} answers and labels were saved."


@with_options
def review(
    out: Place, *, port: int | None = None, labels: Places | None = None, images: int = IMAGES, settings: Settings
) -> ReviewSummary:
    """Serve the review page of the job in the folder `out` on this machine, until Ctrl-C. Its address is printed.

    `labels` and `images` are as for `report`. Ray starts only to apply the answers.
    """
    check_range("--images", images, ge=20, le=10_000)
    if port is not None:
        check_range("--port", port, ge=0, le=65_535)
    with opened_review(locate(out), settings, port, locations(labels), images) as (desk, address):
        print(f"Open {address}\nEach answer is saved at once. Ctrl-C stops the server.", flush=True)
        with suppress(KeyboardInterrupt):
            desk.tasks.work()
    return ReviewSummary(locate(out), desk.answers)


@contextmanager
def opened_review(
    folder: str, settings: Settings, port: int | None = 0, truth: list[str] | None = None, images: int = IMAGES
) -> Iterator[tuple[Desk, str]]:
    """Yield the desk of a running server, and its address. The caller carries out the desk's tasks."""
    words = settings.words
    options = DeskOptions(
        truth or [], images, located(words.teacher or DEFAULT_TEACHER), words.teacher_images or TEACHER_IMAGES
    )
    # The teacher only proposes images here, so the training is not told of it.
    for_training = Settings.of(
        **{name: each for name, each in settings.values().items() if not name.startswith("teacher")}
    )
    with listening_socket(port) as listening:
        desk = Desk(folder, options, partial(apply_log, given=for_training))
        with serving(desk, listening) as address:
            yield desk, address
