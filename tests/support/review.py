"""Using the review page and the audit as a person would: in a browser, and then with the commands that they show."""

import json
import re
from pathlib import Path

import fuzzydist
from fuzzydist.sources.labels.files import read_label_file
from tests.support.commands import command_line

MARKUP = "<img src=x onerror=alert(1)>"
ODD_FILE = "\"><!--<script>alert('x'),&amp; é.png"


def page_data(file):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', Path(file).read_text())[1])


def report(out, name="report.html", table="results", **options):
    summary = fuzzydist.report(out / table, out / name, **options)
    return summary, page_data(out / name)


def visit(page, file, tab=""):
    page.goto("about:blank")
    page.goto(f"{file.as_uri()}#{tab}")


def show(page, out, tab="tagged", name="report.html", **options):
    """Make a new page, open it, and return its data."""
    _, data = report(out, name, **options)
    visit(page, out / name, tab)
    return data


def open_tab(page, title):
    link = page.locator("nav").get_by_role("link", name=title)
    link.click()
    link.and_(page.locator("[aria-current]")).wait_for()


def first_tile(page, words):
    page.get_by_label("Filter by path").fill(words)
    return page.locator(".tile").first


def type_label(page, words, name):
    """Tick the first image whose path has these words, and give it a label."""
    first_tile(page, words).get_by_role("checkbox").check()
    enter_name(page.locator("#selection").get_by_label("Class"), name)


def enter_name(field, name):
    """Type a name, and confirm it if it is that of a new class."""
    field.fill(name)
    confirmation = field.locator("..").locator(".create")
    confirmation.click() if confirmation.is_visible() else field.press("Enter")


def press_on(page, words, key):
    first_tile(page, words).locator(".open").focus()
    page.keyboard.press(key)


def name_groups(page, words, name):
    """Name every group that has images whose paths have these words."""
    first_tile(page, words)
    for field in page.locator("main").get_by_label("Class").all():
        enter_name(field, name)


def download(page, folder):
    """Save the page's file under the name that it suggests, and wait for the commands."""
    with page.expect_download() as started:
        page.get_by_role("button", name=re.compile("^Download")).click()
    started.value.save_as(file := folder / started.value.suggested_filename)
    page.locator("#commands").wait_for()
    return file


def labels_in(file):
    return {
        statement.path: set(statement.labels) for statement in read_label_file(str(file)) if not statement.is_withdrawal
    }


def run_lines(text, folder, status=0):
    with command_line(folder) as run:
        return "".join(run(line, status) for line in text.splitlines())


def retrain(page, folder):
    """Download the page's file, run the commands just as they are shown, and return the file."""
    file = download(page, folder)
    run_lines(page.locator("#commands").inner_text(), folder)
    return file
