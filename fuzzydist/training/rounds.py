"""What a round of corrections from the review page may undo of earlier rounds."""

from collections import Counter
from collections.abc import Mapping

from fuzzydist.errors import FuzzydistError
from fuzzydist.models.model import Model
from fuzzydist.sources.labels.files import LabelFiles
from fuzzydist.training.statements import Statements


class Round:
    """The step from the statements that a model has, `before`, to those that its label `files` make `now`."""

    def __init__(
        self, before: Statements, now: Statements, files: LabelFiles, withdrawn_earlier: Mapping[str, str]
    ) -> None:
        self.before, self.now, self.withdrawn_earlier = before, now, withdrawn_earlier
        # By digest, when each label was withdrawn. A row that was typed by hand may have no time.
        self.withdrawn = {
            key: files.withdrawn[stated["path"]]
            for key, stated in before.items()
            if key not in now and stated["path"] in files.withdrawn
        }

    def require_newer(self) -> None:
        """Stop if a file from an old page would undo what a person has said since."""
        latest = {**self.withdrawn_earlier, **{key: each.get("corrected_at", "") for key, each in self.before.items()}}
        changed = {
            key: stated.get("corrected_at")
            for key, stated in self.now.items()
            if key not in self.before or stated["labels"] != self.before[key]["labels"]
        }
        if undone := [key for key, time in (changed | self.withdrawn).items() if time and time < latest.get(key, "")]:
            raise FuzzydistError(
                f"An older download would undo {len(undone)} newer corrections, such as that of "
                f"{(self.before | self.now)[undone[0]]['path']}. Name the newest download last, or make a new report "
                "and download from that. To go back to the older labels, add --refresh."
            )

    def all_withdrawals(self) -> dict[str, str]:
        """Return the times that the model must remember: those of the withdrawals that still hold."""
        times = {**self.withdrawn_earlier, **self.withdrawn}
        return {key: time for key, time in times.items() if time and key not in self.now}

    def given_up_classes(self, model: Model) -> list[str]:
        """Return the classes whose every example a person has now relabelled or withdrawn, as after a typing error."""
        taken = Counter(label for key in self.withdrawn for label in self.before[key]["labels"])
        for key, stated in self.now.items():
            if key in self.before and "corrected_at" in stated:
                taken.update(set(self.before[key]["labels"]).difference(stated["labels"]))
        return [name for name, trained in model.classes.items() if taken[name] >= trained.examples]
