"""The viewer's main jobs, Back, and the verifier page, in Firefox. Run them with `make test-browsers`.

Playwright drives only its own build of Firefox, so these use Mozilla's Marionette.
"""

import json
import socket
from contextlib import ExitStack

import pytest
from marionette_driver import By, Wait, errors
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from ledger.proof.verifier.browser import page as verifier_page
from ledger.proof.verifier.main import main as verify
from ledger.web.server import serving
from tests.needs import program
from tests.transfer.importers.files import exported
from tests.web.stores import alter

PATIENCE = 60  # only so that a hang fails a test


class Firefox:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads

    def until(self, condition, message=""):
        changing = (errors.NoSuchElementException, errors.StaleElementException, errors.JavascriptException)
        wait = Wait(self.driver, PATIENCE, 0.05, ignored_exceptions=changing)
        return wait.until(lambda _: condition(), message=message)

    def find(self, selector):
        return self.until(lambda: self.driver.find_element(By.CSS_SELECTOR, selector), selector)

    def shows(self, words, selector="body"):
        def has_words():
            is_ready = self.driver.execute_script("return document.readyState") == "complete"
            return is_ready and words in self.driver.find_element(By.CSS_SELECTOR, selector).text

        self.until(has_words, f"{selector} lacks {words!r}")

    def press(self, name):
        path = (
            f"//main//*[self::a or self::button or self::label or self::summary][normalize-space()='{name}']"
        )
        self.until(lambda: self.driver.find_element(By.XPATH, path), name).click()

    def fill(self, selector, text):
        self.find(selector).clear()
        self.find(selector).send_keys(text)

    def type(self, keys):
        self.driver.actions.sequence("key", "keyboard").send_keys(keys).perform()

    def download(self, name, pattern):
        self.press(name)

        def find_whole():
            files = [file for file in self.downloads.glob(pattern) if file.stat().st_size]
            return not list(self.downloads.glob("*.part")) and files

        return self.until(find_whole, pattern)[0]


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    folder = tmp_path_factory.mktemp("firefox")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    prefs = {
        "network.dns.disabled": True,
        "network.captive-portal-service.enabled": False,
        "network.connectivity-service.enabled": False,
        "browser.download.folderList": 2,
        "browser.download.dir": str(folder),
        "browser.download.alwaysOpenPanel": False,
    }
    options = {
        "headless": True,
        "prefs": prefs,
        "gecko_log": str(folder / "log"),
        "startup_timeout": 2 * PATIENCE,
    }
    driver = Marionette(port=port, bin=program("firefox-esr"), app="fxdesktop", **options)
    try:
        driver.start_session()
        yield Firefox(driver, folder)
    finally:
        driver.cleanup()


@pytest.fixture
def go(firefox, ledger):
    with ExitStack() as stack:
        firefox.driver.navigate(stack.enter_context(serving(ledger, 0)).link)
        base = firefox.driver.get_url()
        yield lambda path: firefox.driver.navigate(base + path)
        firefox.driver.navigate("about:blank")


def active(ledger):
    return sorted(entry["content"] for entry in ledger.list_memories()["entries"])


def test_many_are_archived_and_forgotten_and_the_search_is_kept(firefox, go, ledger):
    for text in ("junk 1", "junk 2", "junk 3", "wanted"):
        ledger.remember(text)
    go("?q=junk")
    firefox.type("jx")
    firefox.find("[name=pick]:checked").send_keys(Keys.ENTER)
    firefox.type("p")
    firefox.shows("Pinned 1 memory", "#said")
    firefox.press("All 3 that match")
    firefox.press("Archive")
    firefox.shows("Archive 3 memories?")
    firefox.press("Archive")
    firefox.shows("Archived 3 memories", "#said")
    assert active(ledger) == ["wanted"] and firefox.find("#q").get_property("value") == "junk"
    firefox.driver.refresh()
    assert not firefox.driver.find_elements(By.ID, "said")
    firefox.press("Archived")
    firefox.press("This page")
    firefox.press("Forget")
    firefox.press("Forget for good")
    firefox.shows("Forgot 3 memories", "#said")
    assert ledger.status()["memories"] == 1


def test_replace_back_and_save_leaves_one_current_version(firefox, go, ledger):
    go("new")
    firefox.fill("[name=content]", "Use port 80.")
    firefox.press("Save")
    firefox.press("Replace")
    firefox.fill("[name=content]", "Use prot 443.")
    firefox.press("Save and replace")
    firefox.shows("replaces the older", "#said")
    firefox.driver.go_back()
    firefox.fill("[name=content]", "Use port 443.")
    firefox.press("Save and replace")
    firefox.shows("replaces its latest version", "#said")
    assert active(ledger) == ["Use port 443."]
    firefox.driver.go_back()
    firefox.driver.go_back()
    firefox.shows("Use port 80.", ".content")
    assert not firefox.driver.find_elements(By.ID, "said")


def test_review_is_emptied_by_keyboard(firefox, go, ledger):
    for port in (8080, 9090):
        ledger.remember(f"The staging API listens on port {port}.")
    ledger.log_correction("Guessed a flag.", "Read the help.")
    go("look-alikes")
    firefox.type("jn")
    firefox.shows("No look-alikes are waiting")
    go("corrections")
    firefox.type("jd")
    firefox.shows("No correction is waiting")
    assert len(active(ledger)) == 2 and "9090" in active(ledger)[1]


def test_an_export_extends_a_picked_bundle_and_rows_download(firefox, go, ledger, tmp_path):
    ledger.remember("=First", ["billing"])
    (earlier := tmp_path / "earlier.json").write_bytes(exported(ledger, tag="billing")[0])
    for text in ("Second", "Third"):
        ledger.remember(text, ["billing"])
        exported(ledger)
    go("export")
    firefox.press("More for signed bundles")
    firefox.find("[type=file]").send_keys(str(earlier))
    firefox.fill("[name=tag]", "#Billing" + Keys.ENTER)
    firefox.shows("3 memories", "#counted")
    bundle = firefox.download("Download", "memseal-tag-billing-*.json")
    assert verify([str(bundle), "--key", ledger.key(), "--extends", str(earlier)]) == 0
    go("sql?sql=select+content+from+memories")
    assert '"\'=First"' in firefox.download("Download all as CSV", "*.csv").read_text("utf-8-sig")


def test_an_altered_record_raises_the_alarm(firefox, go, ledger):
    ledger.remember("As written.")
    alter(ledger, "written", "FORGED")
    go("")
    firefox.shows("tampered with", "#alarm")
    assert "FORGED" not in firefox.driver.page_source


def test_the_verifier_page_accepts_a_bundle_and_refuses_it_once_edited(firefox, ledger, tmp_path):
    old = ledger.remember("The limit is $500.")["id"]
    ledger.remember("The limit is $5,000.", supersedes=old)
    (bundle := tmp_path / "bundle.json").write_bytes(exported(ledger)[0])
    (tmp_path / "verifier.html").write_bytes(verifier_page().encode())
    firefox.driver.navigate((tmp_path / "verifier.html").as_uri())
    firefox.find("#file").send_keys(str(bundle))
    firefox.find("[data-exit='3']")
    firefox.fill("#keys", ledger.key())
    firefox.shows("bundle.json", "[data-exit='0']")
    firefox.shows("Replaced")
    bundle.write_bytes(bundle.read_bytes().replace(b"$500", b"$900"))
    assert json.loads(bundle.read_bytes())
    firefox.find("#file").send_keys(str(bundle))
    firefox.shows("Do not rely on this file", "[data-exit='1']")
