"""Chromium and Firefox, headless and without a network, behind one small interface."""

import time
from itertools import count
from urllib.parse import urlsplit

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

DESKTOP, PHONE = (1280, 900), (390, 800)
PROGRAMS = {
    "chromium": (("chromium", "chromium-browser", "google-chrome"), "chromedriver"),
    "firefox": (("firefox-esr", "firefox"), "geckodriver"),
}

_CHROMIUM_FLAGS = (
    "--headless",
    "--no-sandbox",  # it cannot start as root otherwise, and it opens only our own files
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-smooth-scrolling",
    "--disable-back-forward-cache",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    # The browser's own toolbar and helper processes would take a third of the tests' time.
    "--kiosk",
    "--in-process-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,WebUIReloadButton,"
    "SpareRendererForSitePerProcess,RenderDocument,ProactivelySwapBrowsingInstance",
)
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "general.smoothScroll": False,
    # Starting a process for each page would take most of the tests' time.
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "browser.sessionhistory.max_total_viewers": 0,
    # Work that the browser does beside the page.
    "places.history.enabled": False,
    "ui.caretBlinkTime": 0,
    "browser.newtabpage.enabled": False,
    "browser.translations.enable": False,
    "reader.parse-on-load.enabled": False,
}
_WATCH_FOR_PROBLEMS = """() => {
  window.problems = [];
  for (const type of ["error", "unhandledrejection", "securitypolicyviolation"]) {
    addEventListener(type, (e) => problems.push(`${e.message ?? e.reason ?? e.blockedURI}`));
  }
}"""


def start(name, browser_path, driver_path):
    """Selenium is given both programs, so that it fetches neither."""
    if name == "chromium":
        options, kind = webdriver.ChromeOptions(), webdriver.Chrome
        service = webdriver.ChromeService(driver_path)
        for flag in _CHROMIUM_FLAGS:
            options.add_argument(flag)
    else:
        options, kind = webdriver.FirefoxOptions(), webdriver.Firefox
        service = webdriver.FirefoxService(driver_path)
        options.add_argument("-headless")
        for preference in _FIREFOX_PREFERENCES.items():
            options.set_preference(*preference)
    options.binary_location, options.enable_bidi = browser_path, True
    return Page(kind(options, service))


class Page:
    """The one tab of a browser."""

    def __init__(self, driver):
        self.driver, self.size, self._loads = driver, None, count()
        driver.script.add_preload_script(_WATCH_FOR_PROBLEMS)

    def open(self, address, size=DESKTOP, scheme="light"):
        if size != self.size:
            viewport = {"width": size[0], "height": size[1]}
            context = self.driver.current_window_handle
            self.driver.browsing_context.set_viewport(context=context, viewport=viewport)
            self.size = size
        # With a new query, the browser cannot keep the page that it has.
        fresh = urlsplit(address)._replace(query=str(next(self._loads))).geturl()
        self._load(lambda: self.driver.get(fresh))
        self.run("document.documentElement.style.colorScheme = arguments[0]", scheme)
        return self

    def reload(self):
        self._load(self.driver.refresh)

    def _load(self, navigate):
        self.run("document.documentElement.classList.remove('ready'); window.problems = []")
        navigate()
        self.until(lambda: self.run("return !!document.querySelector('.ready') || problems[0]"))

    def until(self, condition):
        deadline = time.monotonic() + 30
        while not (result := condition()):
            assert time.monotonic() < deadline, self.problems()
            time.sleep(0.02)
        return result

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def problems(self):
        """Errors, breaches of the page's policy, and requests."""
        requests = "performance.getEntriesByType('resource').map((each) => each.name)"
        return self.run(f"return [...(window.problems ?? []), ...{requests}]")

    def texts(self, selector):
        """Of the elements that show."""
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility())"
            ".map((e) => e.innerText.replace(/\\s+/g, ' ').trim())",
            selector,
        )

    def text(self, selector):
        return " ".join(self.texts(selector))

    def find(self, selector, text=""):
        """The first element that shows and has this text."""
        found = self.run(
            "return [...document.querySelectorAll(arguments[0])]"
            ".find((e) => e.checkVisibility() && e.textContent.includes(arguments[1]))",
            selector,
            text,
        )
        assert found, f"no {selector} with {text!r}"
        return found

    def count(self, selector):
        return len(self.driver.find_elements(By.CSS_SELECTOR, selector))

    def click(self, selector, text=""):
        element = self.find(selector, text)
        self.run(
            "const {top, bottom} = arguments[0].getBoundingClientRect();"
            "if (top < 100 || bottom > innerHeight / 2)"
            "  arguments[0].scrollIntoView({block: 'center'})",
            element,
        )
        element.click()
        self._wait_for_rows()

    def press(self, *keys):
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()
        self._wait_for_rows()

    def _wait_for_rows(self):
        """They are unpacked in the background, when they first show."""
        self.until(lambda: self.run("return !document.querySelector('[aria-busy]')"))

    def search(self, text):
        field = self.find("[role=searchbox]")
        self.run("arguments[0].select()", field)
        self.run("arguments[0].focus({preventScroll: true})", field)
        self.press(text or Keys.BACKSPACE)

    def sizes(self, level, space="flash"):
        cells = self.texts(f'.row[aria-level="{level}"] .size.{space}')
        return [int(cell.removesuffix(" B").replace(",", "") or 0) for cell in cells]

    def rows(self, level, space="flash"):
        names = self.texts(f'.row[aria-level="{level}"] .name')
        return dict(zip(names, self.sizes(level, space), strict=True))

    def is_in_view(self, selector):
        """Whether the first such element that shows is in the window, with nothing over it."""
        return self.run(
            "const {left, top, height} = arguments[0].getClientRects()[0];"
            "return arguments[0].contains(document.elementFromPoint(left + 4, top + height / 2))",
            self.find(selector),
        )

    def focused(self):
        """The focused element's name, and how far below the top of the window it is."""
        return tuple(
            self.run(
                "const e = document.activeElement;"
                "const name = e.querySelector('.name')?.textContent ?? e.ariaLabel;"
                "return [name, Math.round(e.getBoundingClientRect().top)]"
            )
        )
