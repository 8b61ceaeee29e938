"""report.html and the speedscope export, in Chromium. Screenshots go to out/screenshots."""

import json
import os
import re
import shutil
import subprocess
import tarfile

import jsonschema
import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import WebDriverWait

from conftest import FIXTURES, causext
from harness import OUT
from simulate import Ledger, large_ledger


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 "window-size=1200,1500"):
        options.add_argument("--" + flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


def stored(name, out, version=1):
    out.mkdir()
    shutil.copy(FIXTURES / f"v{version}_{name}.txt", out / "ledger_locations.txt")
    return out


def show(browser, folder):
    assert causext("--report", folder).returncode == 0
    browser.get_log("browser")
    browser.get((folder / "report.html").as_uri())
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def find(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


@pytest.mark.parametrize("name", ["speedup", "pause", "sampling"])
def test_the_page_shows_what_its_method_measured(name, browser, out):
    show(browser, stored(name, out))
    assert "burn_" in find(browser, "h1")[0].text
    heads = [head.text for head in find(browser, "#functions th")]
    assert ("Gain" in heads, "Slope" in heads) == (name == "speedup", name == "pause")
    assert bool(find(browser, "#evidence circle")) == (name != "sampling")
    for selector in ("#evidence td", "#flame button", "#modules td", "#threads td",
                     "#timeline rect", "#quality td"):
        assert find(browser, selector), selector
    backgrounds = set()
    for scheme in ("dark", "light"):
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        backgrounds.add(find(browser, "body")[0].value_of_css_property("background-color"))
        (OUT / "screenshots").mkdir(exist_ok=True)
        browser.save_screenshot(str(OUT / f"screenshots/{name}-{scheme}.png"))
    assert len(backgrounds) == 2


def test_the_keyboard_reaches_evidence_and_zoom(browser, out):
    show(browser, stored("speedup", out))
    for _ in range(20):
        browser.switch_to.active_element.send_keys(Keys.TAB)
        if browser.switch_to.active_element.text == "causext.exe!burn_slack":
            break
    browser.switch_to.active_element.send_keys(Keys.ENTER)
    assert "burn_slack" in find(browser, "#evidence h3")[0].text
    assert "hot, but little gain" in find(browser, ".chosen")[0].text
    find(browser, "#flame button[title*=burn_slack]")[0].send_keys(Keys.ENTER)
    assert not find(browser, "#flame button[title*=burn_critical]")


def test_a_recorded_profile_shows_waits_a_curve_and_the_critical_path(browser, out):
    show(browser, stored("speedup", out, version=2))
    assert "awaited_work" in find(browser, "#waits")[0].text
    for selector in (".chosen + tr #evidence polyline", "#timeline .path", "#timeline .wake",
                     "#timeline .tick", "#trees td"):
        assert find(browser, selector), selector


@pytest.mark.parametrize("width", [700, 1200])
def test_long_names_many_functions_and_threads_stay_usable(width, browser, out):
    ledger = Ledger("speedup", [f"{'ns::' * 37}F{i:03}{'::in' * 37}" for i in range(1000)])
    ledger.add_run("survey", 1000000,
                   [[f"r{1 + (100 * i + t) % 1000}" for t in range(100)] for i in range(50)])
    browser.set_window_size(width, 1500)
    show(browser, ledger.save(out))
    assert browser.execute_script(
        "return document.documentElement.scrollWidth <= document.documentElement.clientWidth")
    find(browser, "#more")[0].click()
    shown = browser.execute_script(
        "return [...document.querySelectorAll('#functions button.name')].map(b => b.textContent)")
    assert len(set(shown)) == len(shown) >= 300 and max(map(len, shown)) < 90
    find(browser, "#filter")[0].send_keys(re.search(r"F\d{3}", shown[20])[0])
    assert len(find(browser, "#functions button.name")) == 1
    assert "of 100 threads" in find(browser, "#timeline-note")[0].text
    browser.set_window_size(1200, 1500)


def test_names_are_text_and_not_markup(browser, out):
    name = "</script><img src=x onerror='document.title=1'>&amp;<!--"
    ledger = Ledger("speedup", [name], command=name)
    ledger.add_run("survey", 1000000, [["r1"]] * 200)
    show(browser, ledger.save(out))
    assert not find(browser, "img") and browser.title.startswith(name)
    assert find(browser, "h1 code")[0].text == name
    assert find(browser, "#functions button.name")[0].text == "app.exe!" + name


@pytest.mark.parametrize("name", ["speedup", "pause"])
def test_5000_functions_fit_in_2_mb(name, browser, out):
    show(browser, large_ledger(name, 5000, 10).save(out))
    assert (out / "report.html").stat().st_size < 2000000
    assert "5000" in find(browser, "#omitted")[0].text


def test_speedscope_accepts_and_opens_the_export(browser, out, tmp_path):
    subprocess.run(["npm", "pack", "--silent", "speedscope@1.25.0"], check=True)
    with tarfile.open("speedscope-1.25.0.tgz") as archive:
        archive.extractall()
    release = tmp_path / "package/dist/release"
    causext("--report", stored("speedup", out))
    export = json.loads((out / "profile.speedscope.json").read_text())
    jsonschema.validate(export, json.loads((release / "file-format-schema.json").read_text()))
    for part in export["profiles"]:
        assert len(part["samples"]) == len(part["weights"]) and min(part["weights"]) > 0
        assert sum(part["weights"]) == part["endValue"]
        assert max(map(max, part["samples"])) < len(export["shared"]["frames"])
    browser.get((release / "index.html").as_uri())
    wait = WebDriverWait(browser, 60)
    wait.until(lambda _: find(browser, "input[type=file]"))[0].send_keys(
        str(out / "profile.speedscope.json"))
    wait.until(lambda _: "Running threads" in find(browser, "body")[0].text)
    find(browser, "body")[0].send_keys("3")  # its table of functions
    wait.until(lambda _: "causext.exe!burn_critical" in find(browser, "body")[0].text)
