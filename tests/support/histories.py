"""Seeded histories of a photo folder and its labels, beside plain dictionaries of what a job should then hold."""

import random
from dataclasses import dataclass, field

FOLDERS = ("a", "b", "b/deep", "c")
EVENTS = (
    *("add", "edit", "delete", "delete many", "move", "move folder", "swap", "unmount", "mount"),
    *("label", "correct", "correct", "old download", "withdraw", "rename"),
)


@dataclass
class Night:
    """The folder as a run finds it, and the run's options. A picture is a number."""

    files: dict[str, int]
    folders: set[str]
    prune: bool
    rename: list[str] = field(default_factory=list)
    label_rows: list[tuple[str, str, str, str]] = field(default_factory=list)  # path, label, time, withdrawn


class History:
    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0
        self.files, self.folders, self.unmounted = {}, set(FOLDERS), {}
        self.classes, self.downloads = ["red", "green", "blue"], []
        self.rows, self.gone, self.is_held = {}, {}, False  # pictures by path
        self.said = {}  # by picture, a stack of (author, class)
        for _ in range(24):
            self.happen("add")

    def nights(self, count):
        for number in range(count):
            self.rename, self.label_rows = [], []
            events = self.random.sample(EVENTS, 2 if number else 0)
            for event in sorted(events, key=EVENTS.index):  # people label what is there in the evening
                self.happen(event)
            night = Night(dict(self.files), set(self.folders), self.random.random() < 0.3, self.rename, self.label_rows)
            self.expect(night)
            yield night

    def tags(self):
        """Return the class that people have given each picture."""
        return {picture: stack[-1][1] for picture, stack in self.said.items() if stack}

    def happen(self, event):
        self.count += 1
        choose, files = self.random.choice, self.files
        path = choose(sorted(files)) if files else None
        free = f"{choose(sorted(self.folders - self.unmounted.keys()))}/{self.count}.png"
        time = f"2030-01-01T00:{self.count // 60:02}:{self.count % 60:02}.000Z"
        match event:
            case "add":
                files[free] = self.count
            case "edit":
                files[path] = self.count
            case "delete" if len(files) > 2:
                del files[path]
            case "delete many" if len(files) > 14:
                for each in self.random.sample(sorted(files), 12):
                    del files[each]
            case "move":
                files[free] = files.pop(path)
            case "move folder":
                old, new = path.rpartition("/")[0], f"moved{self.count}"
                self.folders.add(new)  # and the old one stays, empty
                for each in [each for each in files if each.rpartition("/")[0] == old]:
                    files[each.replace(old, new, 1)] = files.pop(each)
            case "swap":
                other = choose(sorted(files))
                files[path], files[other] = files[other], files[path]
            case "unmount" if not self.unmounted and any(not each.startswith("c/") for each in files):
                self.unmounted = {"c": {each: files.pop(each) for each in list(files) if each.startswith("c/")}}
            case "mount":
                files |= self.unmounted.pop("c", {})
            case "label" | "correct" if not self.label_rows:
                stack = self.said.setdefault(files[path], [])
                if names := [name for name in self.classes if name not in (said for _, said in stack)]:
                    stack.append((event, choose(names)))
                    self.label_rows = [(path, stack[-1][1], time if event == "correct" else "", "")]
                    self.downloads += [(files[path], *self.label_rows[0][1:])] if event == "correct" else []
            case "old download" if self.downloads and not self.label_rows:
                picture, *cells = choose(self.downloads)
                self.label_rows = [(each, *cells) for each in files if files[each] == picture]
            case "withdraw" if not self.label_rows:
                if labelled := sorted(each for each in files if self.said.get(files[each])):
                    stack = self.said[files[path := choose(labelled)]]
                    author, _ = stack.pop()
                    while author == "correct" and stack and stack[-1][0] == "correct":
                        stack.pop()
                    self.label_rows = [(path, "", time, "yes")]
            case "rename":
                old, new = choose(self.classes), f"class{self.count}"
                self.classes[self.classes.index(old)], self.rename = new, [f"{old}={new}"]
                for stack in self.said.values():
                    stack[:] = [(author, new if name == old else name) for author, name in stack]

    def expect(self, night):
        pictures = set(night.files.values())
        lost = {path: each for path, each in self.rows.items() if path not in night.files and each not in pictures}
        empty = [folder for folder in night.folders if not any(path.startswith(f"{folder}/") for path in night.files)]
        if len(lost) > max(10, len(self.rows) / 5):
            held = lost
        else:
            held = {path: each for path, each in lost.items() if path.startswith(tuple(f"{name}/" for name in empty))}
        self.rows, self.is_held = night.files | held, bool(held)
        gone = {
            path: each for path, each in (self.gone | lost).items() if path not in self.rows and each not in pictures
        }
        self.gone = {} if night.prune and not held else gone
