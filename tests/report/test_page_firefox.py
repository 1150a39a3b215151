"""A round of correcting, and an audit, in Firefox. Playwright drives only its own build, so this uses Selenium."""

import os

import pytest
from selenium.webdriver import ActionChains, Firefox, FirefoxOptions, FirefoxService, Keys
from selenium.webdriver.common.by import By

import fuzzydist
from fuzzydist.audits.answers import answered, read_answers
from tests.support.collections import rows
from tests.support.deployment import program
from tests.support.review import MARKUP, labels_in, report, run_lines
from tests.support.servers import free_port, wait_until


@pytest.fixture
def firefox(out):
    options = FirefoxOptions()
    options.binary_location = os.path.realpath(program("firefox"))
    options.add_argument("-headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(out))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    # Every request goes to a proxy on loopback at which nothing listens.
    for name, value in {"type": 1, "socks": "127.0.0.1", "socks_port": free_port(), "failover_direct": False}.items():
        options.set_preference(f"network.proxy.{name}", value)
    with Firefox(options, FirefoxService(program("geckodriver"), free_port())) as driver:
        driver.implicitly_wait(20)
        yield driver


def test_keys_back_storage_and_downloads_work_in_firefox(reviewed, out, firefox):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def press(*keys):
        ActionChains(firefox).send_keys(*keys).perform()

    def download(pattern):
        find("#download").click()
        commands = find("#commands").text
        [file] = wait_until(lambda: [each for each in out.glob(pattern) if each.stat().st_size], 30, "the download")
        return file, commands

    report(out)
    firefox.get((out / "report.html").as_uri())
    find("#search").send_keys("red/100")
    find(".open").click()
    assert find(".sentence").text.startswith("Tagged red")
    firefox.back()
    wait_until(lambda: not find("dialog").is_displayed(), 30, "the dialog to close")
    press(Keys.SPACE, "l", "green", Keys.ENTER)
    assert not find("dialog").is_displayed()
    firefox.refresh()
    file, commands = download("corrections-*.csv")
    assert labels_in(file) == {(uri := f"{reviewed}/input/red/100.png"): {"green"}}
    run_lines(commands, out)
    assert rows(out / "results")[uri]["label"] == "green"

    fuzzydist.audit(out / "results", out / "audit.html", per_class=10)
    firefox.get((out / "audit.html").as_uri())
    press("y", "n")
    file, _ = download("audit-*.csv")
    assert list(answered(read_answers(str(file)))[MARKUP].values()) == [True, False]
