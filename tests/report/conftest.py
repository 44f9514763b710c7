"""Fixtures that drive the review page in Chromium and in Firefox, through WebDriver."""

import shlex
import shutil
from base64 import b64decode
from contextlib import chdir, contextmanager
from io import BytesIO
from pathlib import Path

import pytest
from helpers.images import make_green_seabed, read_pixels, save_image
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

TIMEOUT_SECONDS = 30
WINDOW_SIZE = (1280, 900)
RECORD_ERRORS_SCRIPT = """
  const recordError = message => { document.documentElement.dataset.scriptError = message; };
  addEventListener("error", event => recordError(event.message));
  addEventListener("unhandledrejection", event => recordError(event.reason));
"""


def find_program(*names):
    """Return the path of the first installed program in `names`, or skip the test."""
    for name in names:
        if path := shutil.which(name):
            return path
    pytest.skip(f"{names[0]} is not installed")


def start_chromium(download_directory):
    options = webdriver.ChromeOptions()
    options.binary_location = find_program("chromium")
    # Chromium's sandbox refuses to start as root, which CI containers run as.
    for argument in ("--headless", "--no-sandbox", "--disable-dev-shm-usage"):
        options.add_argument(argument)
    options.add_argument("--disable-component-update")
    preferences = {
        "download.default_directory": str(download_directory),
        "profile.default_content_setting_values.automatic_downloads": 1,
    }
    options.add_experimental_option("prefs", preferences)
    # With an explicit driver path, Selenium neither downloads a driver nor sends statistics.
    return webdriver.Chrome(options, webdriver.ChromeService(find_program("chromedriver")))


def start_firefox(download_directory):
    options = webdriver.FirefoxOptions()
    options.binary_location = find_program("firefox-esr", "firefox")
    options.add_argument("-headless")
    options.set_preference("browser.download.folderList", 2)  # use browser.download.dir
    options.set_preference("browser.download.dir", str(download_directory))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    # WebDriver turns this off, which would give all file:// pages one origin and one storage.
    options.set_preference("security.fileuri.strict_origin_policy", True)
    return webdriver.Firefox(options, webdriver.FirefoxService(find_program("geckodriver")))


class ReviewPage:
    """The actions of a user on report.html. Elements are addressed by CSS selector."""

    def __init__(self, driver, download_directory, report_path):
        self.driver = driver
        self.download_directory = download_directory
        self.report_path = report_path

    def inject_script(self, script):
        """Edit report.html, so that `script` runs before the page's own."""
        html = self.report_path.read_text("utf-8")
        if script not in html:
            html = html.replace("<style>", f"<script>{script}</script><style>", 1)
            self.report_path.write_text(html, "utf-8")

    def assert_no_script_error(self):
        assert self.run_script("return document.documentElement.dataset.scriptError") is None

    def load_report(self):
        """Load the current report.html in this tab, which shows another page."""
        self.inject_script(RECORD_ERRORS_SCRIPT)
        self.driver.get(self.report_path.as_uri())

    def reload_report(self):
        self.assert_no_script_error()
        self.inject_script(RECORD_ERRORS_SCRIPT)
        self.driver.refresh()

    def open_second_tab(self):
        """Load the report in a new tab, and return the handles of the previous tab and this one."""
        first_tab = self.driver.current_window_handle
        self.driver.switch_to.new_window("tab")
        self.load_report()
        return first_tab, self.driver.current_window_handle

    def switch_tab(self, handle):
        self.assert_no_script_error()
        self.driver.switch_to.window(handle)

    @contextmanager
    def load_in_phone_viewport(self):
        """Load the report in a frame of 375x667 pixels, which is narrower than a window can be."""
        self.inject_script(RECORD_ERRORS_SCRIPT)
        frame_page = self.report_path.with_name("phone.html")
        frame_page.write_text('<iframe src="report.html" width="375" height="667"></iframe>')
        self.driver.get(frame_page.as_uri())
        self.driver.switch_to.frame(0)
        yield
        self.assert_no_script_error()
        self.driver.switch_to.default_content()

    def run_script(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def wait_until(self, condition):
        wait = WebDriverWait(self.driver, TIMEOUT_SECONDS, poll_frequency=0.02)
        return wait.until(lambda _: condition())

    def find_element(self, selector, index=0):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)[index]

    def get_texts(self, selector):
        """Return the text of each visible element that matches `selector`."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter(element => element.checkVisibility()).map(element => element.textContent)"""
        return self.run_script(script, selector)

    def get_text(self, selector):
        return "".join(self.get_texts(selector))

    def click_element(self, selector, index=0):
        self.find_element(selector, index).click()

    def open_item(self, name):
        """Open the item `name` in the viewer, and wait for its preview."""
        if self.get_texts("#viewer"):
            self.click_element("#close")
        self.click_element(f'.card button[title="{name}"]')
        self.wait_until(lambda: self.get_text("#preview-state") != "Loading")

    def edit_item(self, name, **slider_values):
        """Open the item `name`, move sliders, and close the viewer."""
        self.open_item(name)
        self.set_sliders(**slider_values)
        self.click_element("#close")

    def get_slider_value(self, name):
        return self.run_script("return document.getElementById(arguments[0]).valueAsNumber", name)

    def get_badges(self, name):
        return self.get_texts(f'.card button[title="{name}"] .badge')

    def press_keys(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def select_option(self, selector, label):
        Select(self.find_element(selector)).select_by_visible_text(label)

    def set_sliders(self, **values):
        script = """for (const [name, value] of arguments[0]) {
            const slider = document.getElementById(name);
            slider.value = value;
            for (const type of ["input", "change"]) slider.dispatchEvent(new Event(type));
        }"""
        self.run_script(script, list(values.items()))

    def read_canvas(self, canvas):
        url = self.run_script("return arguments[0].toDataURL()", canvas)
        return read_pixels(BytesIO(b64decode(url.partition(",")[2])))[..., :3].astype(float)

    def read_preview(self):
        """Wait for the viewer's preview, and return its pixels (H, W, 3)."""
        self.wait_until(lambda: self.get_text("#preview-state").startswith(("After", "Before")))
        return self.read_canvas(self.find_element("#preview"))

    def read_thumbnail(self, name):
        """Wait for the thumbnail of the item `name`, and return its pixels (H, W, 3)."""
        canvas = self.find_element(f'.card button[title="{name}"] canvas')
        self.wait_until(lambda: canvas.get_dom_attribute("aria-busy") == "false")
        return self.read_canvas(canvas)

    def save_edits(self):
        """Press the save button, and return the path of the downloaded file."""
        previous_paths = set(self.download_directory.glob("*.json"))
        if self.get_texts("#viewer"):
            self.click_element("#close")
        self.click_element("#save")

        def find_download():
            new_paths = set(self.download_directory.glob("*.json")) - previous_paths
            return next((path for path in new_paths if path.stat().st_size), None)

        return self.wait_until(find_download)


@pytest.fixture(scope="session")
def download_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("home") / "Downloads"
    directory.mkdir()
    return directory


@pytest.fixture(
    scope="session", params=[start_chromium, start_firefox], ids=["chromium", "firefox"]
)
def browser(request, download_directory):
    with request.param(download_directory) as driver:
        driver.set_window_size(*WINDOW_SIZE)
        yield driver


@pytest.fixture
def page(browser, download_directory, tmp_path, monkeypatch):
    """A `ReviewPage` for enhanced/report.html. An uncaught script error fails the test."""
    monkeypatch.setenv("HOME", str(download_directory.parent))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    for path in download_directory.iterdir():
        path.unlink()
    for handle in browser.window_handles[1:]:
        browser.switch_to.window(handle)
        browser.close()
    browser.switch_to.window(browser.window_handles[0])
    page = ReviewPage(browser, download_directory, Path(tmp_path, "enhanced/report.html"))
    yield page
    page.assert_no_script_error()


@pytest.fixture
def create_report(run_enhance):
    """Return a function that draws an image for each name in `dive/`, and enhances them."""

    def create(names, *options, first_seed=0):
        for seed, name in enumerate(names, first_seed):
            save_image(Path("dive", name), make_green_seabed(160, 120, seed))
        return run_enhance("dive", "--report", *options)

    return create


@pytest.fixture
def apply_edits(page, run_enhance):
    """Return a function that saves the edits, and runs the page's command from another directory.

    That function returns the names of the inputs whose results were written.
    """

    def apply():
        page.save_edits()
        with chdir(page.download_directory):
            records = run_enhance(*shlex.split(page.get_text(".command"))[2:])
        return [Path(path).name for path, record in records.items() if record["status"] == "done"]

    return apply
