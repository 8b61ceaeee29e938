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
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import WebDriverWait

from conftest import FIXTURES, causext
from harness import OUT, read_report
from simulate import Ledger, build_ledger, heap_ledger, large_ledger, tail_ledger, wide_ledger


@pytest.fixture(scope="module")
def browser():
    (OUT / "screenshots").mkdir(exist_ok=True)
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


def text_of(browser, selector):
    return find(browser, selector)[0].text


def press(browser, keys):
    browser.switch_to.active_element.send_keys(keys)


@pytest.mark.parametrize("name", ["speedup", "pause", "sampling"])
def test_the_page_shows_what_its_method_measured(name, browser, out):
    show(browser, stored(name, out))
    assert "burn_" in find(browser, "h1")[0].text
    heads = [head.text for head in find(browser, "#functions th")]
    assert ("Gain" in heads, "Slope" in heads) == (name == "speedup", name == "pause")
    assert bool(find(browser, "#evidence circle")) == (name != "sampling")
    for selector in ("#evidence td", "#flame button", "#modules td", "#threads td",
                     "#timeline .bar", "#quality td"):
        assert find(browser, selector), selector
    backgrounds = set()
    for scheme in ("dark", "light"):
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        backgrounds.add(find(browser, "body")[0].value_of_css_property("background-color"))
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
    press(browser, Keys.ESCAPE)
    assert find(browser, "#flame button[title*=burn_critical]")
    assert "burn_slack" in browser.switch_to.active_element.get_attribute("title")
    find(browser, ".chosen button")[0].send_keys(Keys.ENTER)
    assert not find(browser, "#evidence")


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


def test_a_slow_unit_opens_in_the_timeline_which_zooms_and_pans(browser, out):
    show(browser, tail_ledger(percentile=99, way="lock", longest=(5, 70)).save(out))
    find(browser, "#slowest button")[0].click()
    assert find(browser, "#timeline .unit") and text_of(browser, "#range").startswith("148 ms")
    assert text_of(browser, "#on-path tr:nth-child(2)").split()[:3] == ["deflate", "70", "ms"]
    assert "parse" in text_of(browser, "#key")
    browser.save_screenshot(str(OUT / "screenshots/slow-unit.png"))
    press(browser, "++")
    assert text_of(browser, "#range") == "37 ms in view, from 5.119 s."
    assert "parse" not in text_of(browser, "#on-path")
    press(browser, Keys.ARROW_RIGHT * 3)
    assert "parse" in text_of(browser, "#on-path")
    press(browser, Keys.HOME)
    assert text_of(browser, "#range").startswith("148 ms")
    find(browser, "#whole")[0].click()
    assert not find(browser, "#timeline .unit")


def test_the_critical_path_never_runs_over_a_thread_that_waits_for_another(out):
    causext("--report", stored("speedup", out, version=2)).check_returncode()
    timeline = read_report(out)["timeline"]
    blocked = [bar for bar in timeline["stretches"]
               if bar[3] == "blocked" and bar[2] - bar[1] > 5000]
    assert blocked and timeline["path"]
    for thread, start, end, *_ in blocked:
        assert not any(piece[0] == thread and piece[1] < end and piece[2] > start
                       for piece in timeline["path"])


def test_64_threads_have_a_label_each_and_few_elements_at_any_width(browser, out):
    browser.set_window_size(700, 1500)
    show(browser, wide_ledger(100000, runs=1).save(out))
    assert (out / "report.html").stat().st_size < 2000000
    assert len(find(browser, "#timeline *")) < 200
    labels = [label.get_attribute("textContent") for label in find(browser, "#timeline .thread")]
    assert len(set(labels)) == 64 and "replayed" in text_of(browser, "#functions")
    box, tick = find(browser, "#timeline")[0], find(browser, "#timeline .tick")[-1]
    assert tick.rect["height"] >= 11
    assert tick.rect["x"] + tick.rect["width"] <= box.rect["x"] + box.rect["width"]
    browser.execute_script("arguments[0].scrollIntoView()", box)
    ActionChains(browser).move_to_element(box).perform()
    assert re.match(r"app\.exe main #\d+: \w+ in ", box.get_attribute("title"))
    browser.set_window_size(1200, 1500)


def test_the_filter_goes_by_names_as_shown_and_survives_going_back(browser, out):
    show(browser, stored("windows", out, version=3))
    find(browser, "#filter")[0].send_keys("worker (sleeping)")
    assert len(find(browser, "#functions button.name")) == 1 and not text_of(browser, "#none")
    browser.get("about:blank")
    browser.back()
    WebDriverWait(browser, 60).until(lambda _: len(find(browser, "#functions button.name")) == 1)
    find(browser, "#filter")[0].send_keys("x")
    assert "No function" in text_of(browser, "#none")


def test_many_warnings_fold_and_an_unknown_answer_has_a_next_step(browser, out):
    ledger = Ledger("speedup", ["left", "right"])
    ledger.add_run("survey", 1000000, [["r1", "r2"]] * 200)
    ledger.lines[-1:-1] = [f'note kind=outlived process="child{i}.exe"' for i in range(9)]
    show(browser, ledger.save(out))
    assert len(find(browser, "#warnings li")) == 2
    assert "more warnings" in text_of(browser, "summary")
    assert "causext --focus" in text_of(browser, "#next")
    assert "Called from" in text_of(browser, "#evidence")
    assert "main" in text_of(browser, "#evidence")


def test_showing_more_keeps_the_focus_and_short_names_repeat_nothing(browser, out):
    names = [f"{'a' * 15}bcdefghij{i}{'z' * 90}" for i in range(10)]
    ledger = Ledger("speedup", names, version=2)
    ledger.add_run("traced", 1000000, [[f"r{1 + i % 10}"] for i in range(200)], events=[
        ("sample", 5000000 * i, 0, 0, "-", 0, 1 + i % 10) for i in range(201)])
    show(browser, ledger.save(out))
    assert text_of(browser, "#functions button.name").count("a") == 16  # one is in app.exe
    find(browser, "#trees button")[0].send_keys(Keys.ENTER)
    assert browser.switch_to.active_element in find(browser, "#trees tr")
    assert find(browser, f"#flame [title*={names[0]}]")[0].get_attribute("textContent") == names[0]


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


def test_allocations_have_tables_and_a_flame_graph_in_bytes(browser, out):
    show(browser, heap_ledger().save(out))
    assert "log app.c:3 900.0 KB \u00b1 3.4 KB 90.0 % 2,000" in text_of(browser, "#sites")
    assert "List<a>" in text_of(browser, "#types")
    find(browser, "#bytes")[0].click()
    assert find(browser, "#flame [title='app.exe!log (900.0 KB, 90.0 %)']")
    show(browser, tail_ledger().save(out))
    assert not find(browser, "#allocations-part")[0].is_displayed()


def test_the_page_lists_a_build_s_steps_and_labels_their_lanes(browser, out):
    show(browser, build_ledger().save(out))
    assert "cc link -o *.o" in text_of(browser, "#processes")
    assert "cc.exe" in text_of(browser, "#groups")
    assert "cc long -o *.o" in text_of(browser, "#timeline")
    browser.save_screenshot(OUT / "screenshots/build.png")


def test_the_filter_searches_every_table(browser, out):
    show(browser, build_ledger().save(out))
    find(browser, "#filter")[0].send_keys("LINK -o")
    assert len(find(browser, "#processes td.name")) == 1 and not find(browser, "#modules td")
    assert "a table below does" in text_of(browser, "#none")


def test_short_names_keep_the_functions_own_and_differ(browser, out):
    arguments = "std::pair<int, long>, " * 9
    ledger = Ledger("speedup", [f"{'ns::' * 30}the_{'very_' * 12}own", f"Box<{arguments}A>::fill",
                                f"Box<{arguments}B>::fill", f"Bag<{arguments}C>::fill"])
    ledger.add_run("survey", 1000000, [[f"r{1 + i % 4}"] for i in range(200)])
    show(browser, ledger.save(out))
    shown = [button.text for button in find(browser, "#functions button.name")]
    assert len(set(shown)) == 4 and "app.exe!Bag\u2039\u2026\u203a::fill" in shown
    assert all(label.endswith(("::fill", f"the_{'very_' * 12}own")) for label in shown)
    assert "No curve" in text_of(browser, "#evidence")


def test_the_flame_graph_is_one_tab_stop_whose_names_can_be_copied(browser, out):
    show(browser, stored("speedup", out))
    assert len(find(browser, "#flame [tabindex='0']")) == 1
    find(browser, "#flame [aria-current]")[0].send_keys(Keys.ARROW_DOWN * 5)
    for _ in range(4):
        press(browser, Keys.ARROW_DOWN)
    name = text_of(browser, "#frame").split(" (")[0]
    assert name.startswith("causext.exe!") and len(find(browser, "#flame [tabindex='0']")) == 1
    press(browser, Keys.ENTER)
    assert find(browser, "#flame [aria-current]")[0].get_attribute("title").startswith(name)
    press(browser, Keys.CONTROL + "c")
    find(browser, "#filter")[0].send_keys(Keys.CONTROL + "v")
    assert find(browser, "#filter")[0].get_attribute("value") == name


def test_the_flame_graph_ends_where_its_frames_get_too_narrow(browser, out):
    ledger = Ledger("speedup", ["hot", "rare"])
    ledger.lines += [f"stack id={i} parent={i - 1} address=2" for i in range(3, 60)]
    ledger.add_run("survey", 1000000, [["r1"]] * 198 + [["r59"]] * 2)
    show(browser, ledger.save(out))
    assert find(browser, "#flame")[0].rect["height"] == 4 * 21


def test_the_timeline_names_its_bars_and_keeps_its_keys_after_a_button(browser, out):
    show(browser, tail_ledger(percentile=99, longest=(5, 70)).save(out))
    began = text_of(browser, "#slowest button")
    find(browser, "#slowest button")[0].click()
    assert (began, text_of(browser, "#range")) == ("5.100 s", "148 ms in view, from 5.063 s.")
    assert "deflate" in [label.text for label in find(browser, "#timeline .on-bar")]
    assert find(browser, "#timeline [fill='var(--sleep)']")
    find(browser, "[data-key='+']")[0].click()
    press(browser, "+")
    assert text_of(browser, "#range").startswith("37 ms")


def test_sentences_have_no_back_quote_or_lone_per_cent_sign_and_cores_give_a_speed(browser, out):
    ledger = wide_ledger(20000, runs=1, workers=7)
    ledger.lines[-1:-1] = ['note kind=outlived process="`child`.exe"']
    browser.set_window_size(700, 1500)
    show(browser, ledger.save(out))
    sentences = browser.execute_script(
        "return [...document.querySelectorAll('h1, p, li, dd, th')].map(p => p.textContent).join()")
    assert "`" not in sentences and " %" not in sentences
    labels = find(browser, "#scaling text[y='168']")
    assert [label.text for label in labels] == ["1", "2", "4", "8", "16", "32", "64"][:len(labels)]
    assert labels[0].rect["height"] >= 12
    assert re.search(r"\n1 0\.\d\d x", text_of(browser, "#scaling table"))
    browser.set_window_size(1200, 1500)
