"""The file of an audit, or of questions: `path,class,correct`, in which a person writes yes or no."""

import csv
import io
from collections.abc import Iterable, Mapping

from fuzzydist.sources.labels.files import one_class, spellings, yes_or_no
from fuzzydist.sources.sheets import fold, guarded, has_columns, open_sheet, text
from fuzzydist.sources.tabular.paths import image_path
from fuzzydist.storage.location import storage
from fuzzydist.tables.origin import moved_images
from fuzzydist.tables.table import Table

COLUMNS = ("path", "class", "correct")

Answers = dict[str, dict[str, bool | None]]  # by class, then by path; None where there is no answer yet


def read_answers(file: str, renamed: Mapping[str, str] | None = None) -> Answers:
    """The answers for a class that has been `renamed` are given under its present name. Then a yes wins."""
    answers: Answers = {}
    with open_sheet(file, has_columns(*COLUMNS), "the columns path, class and correct") as sheet:
        path_at, class_at, correct_at = (int(sheet.column(name) or 0) for name in COLUMNS)
        for line, cells in sheet.rows:
            path, name = image_path(sheet, line, cells[path_at]), one_class(sheet, line, cells[class_at])
            of_class, answer = answers.setdefault(name, {}), yes_or_no(sheet, line, cells[correct_at], "correct")
            if {of_class.get(path), answer} == {True, False}:
                raise sheet.error(line, f"{path} has both yes and no for {name}. Keep one.")
            if of_class.get(path) is None:
                of_class[path] = answer
    present: Answers = {}
    for name, of_class in answers.items():
        joined = present.setdefault((renamed or {}).get(name, name), {})
        joined |= {path: answer for path, answer in of_class.items() if answer or joined.get(path) is None}
    return present


def write_answers(file: str, answers: Mapping[str, Mapping[str, bool | None]]) -> None:
    content = io.StringIO()
    # Without quotes, a spreadsheet that splits at semicolons could take part of a path for a formula.
    writer = csv.writer(content, quoting=csv.QUOTE_ALL)
    content.write(",".join(COLUMNS) + "\r\n")
    for name, of_class in answers.items():
        for path, answer in of_class.items():
            writer.writerow([guarded(path), guarded(name), {True: "yes", False: "no", None: ""}[answer]])
    data = content.getvalue()
    # Excel needs a byte-order mark to read other characters than ASCII.
    storage(file).write(file, data.encode("ascii" if data.isascii() else "utf-8-sig"))


def listed_uris(rows: Iterable[str]) -> set[str]:
    """Return every key that the paths of these rows may have in a table."""
    return {spelling for path in rows for spelling in spellings(path)}


def require_no_notes(file: str) -> None:
    """Refuse to write a file again if the user has filled a column of their own."""
    with open_sheet(file, has_columns(*COLUMNS), "the columns path, class and correct") as sheet:
        others = [number for number, name in enumerate(sheet.header) if fold(name) not in COLUMNS]
        for line, cells in sheet.rows:
            if any(text(cells[number]) for number in others):
                raise sheet.error(line, "this row has a note that would not be kept. Give a copy without notes.")


def answered(answers: Answers) -> dict[str, dict[str, bool]]:
    """Leave out the rows without an answer, and the classes that then have none."""
    given = {name: {path: each for path, each in rows.items() if each is not None} for name, rows in answers.items()}
    return {name: rows for name, rows in given.items() if rows}


def earlier_answers(file: str, table: Table, renamed: Mapping[str, str]) -> dict[str, dict[str, bool]]:
    """Return the answers that a file holds which is about to be written, under the paths that their images have now."""
    if not storage(file).stat(file):
        return {}
    earlier = answered(read_answers(file, renamed))
    require_no_notes(file)
    moved = moved_images(table, {path for answers in earlier.values() for path in answers})
    return {name: {moved.get(path, path): each for path, each in rows.items()} for name, rows in earlier.items()}


def with_answers(questions: Mapping[str, list[str]], earlier: Mapping[str, Mapping[str, bool]]) -> Answers:
    """Return each class's rows: those that have an answer, asked again or not, and then the new ones."""
    rows: Answers = {}
    for name in sorted({*questions, *earlier}):
        known = listed_uris(answers := earlier.get(name, {}))
        rows[name] = {**answers, **dict.fromkeys(uri for uri in questions.get(name, ()) if uri not in known)}
    return rows
