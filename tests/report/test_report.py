"""The report and the dashboard in a real browser."""

import os
import shutil

import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from support import wait_for

from bbfdask.commands.search import COLUMNS
from bbfdask.report.hits import write_hits_page

HOSTILE = "<img/src=x/onerror=document.title='hacked'>$\\frac$"


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = [
        "headless",
        "disable-gpu",
        "disable-quic",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
    ]
    if os.geteuid() == 0:
        flags.append("no-sandbox")
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def test_the_report_stands_alone_and_keeps_ids_as_text(browser, corpus, run_lists, tmp_path):
    for name in ("enroll.txt", "eval.trials"):
        (corpus / name).write_text((corpus / name).read_text().replace("voice00 ", f"{HOSTILE} "))
    metrics = run_lists(corpus, tmp_path / "out", dev_trials=corpus / "dev.trials", note=HOSTILE)
    browser.get(shutil.move(tmp_path / "out/report.html", tmp_path / "alone.html").as_uri())
    opening, found = browser.find_element(By.TAG_NAME, "body").text, metrics["lists"]["eval"]
    assert "bbf-classic has an equal error rate of" in opening and "only 4 speakers" in opening
    assert "bbfdask run " in opening and "actDCF" not in opening
    browser.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")
    browser.set_window_size(400, 800)
    assert browser.execute_script("return document.documentElement.scrollWidth <= window.innerWidth")
    browser.set_window_size(1200, 800)
    text = browser.find_element(By.TAG_NAME, "body").text
    assert "Top-1 of 4" in text and "Top-5" not in text
    for expected in (
        f"{100 * found['systems']['bbf-classic']['eer']:.2f}",
        found["hash"],
        "actDCF",
        "n_rounds 16",
        "seed 0",
    ):
        assert expected in text
    assert text.count(HOSTILE) >= 2
    assert not browser.find_elements(By.CSS_SELECTOR, "[onerror]")
    images = browser.execute_script(
        "return [...document.images].map(image => [image.src.slice(0, 5), image.naturalWidth > 0])"
    )
    assert images == [["data:", True]] * 10
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert [path.read_bytes()[:4] for path in (tmp_path / "out/figures/eval").iterdir()] == [b"%PDF"] * 4


def test_the_dashboard_and_the_performance_report_show_the_stages(browser, client, voices, run_lists, tmp_path):
    browser.get(client.dashboard_link)
    wait_for(lambda: browser.execute_script("return window.Bokeh?.documents?.length"), 60)
    metrics = run_lists(voices, tmp_path, {"n_rounds": 200}, performance_report=tmp_path / "dask.html")
    names = "return [...Bokeh.documents[0].all_models].flatMap(model => [...(model.data?.name ?? [])])"
    wait_for(lambda: {"spectrogram", "boost", "votes"} <= set(browser.execute_script(names)), 30)
    assert "spectrogram" in (tmp_path / "dask.html").read_text()
    assert metrics["stages"]["boost"]["seconds"] > 0


def test_a_search_draws_each_hit_on_its_timeline_and_keeps_names_as_text(browser, tmp_path):
    rows = [(HOSTILE, f"{HOSTILE}.wav", start, start + 10, 5.0, 4.0, "B") for start in (25, 80)]
    found = {"hits": pd.DataFrame(rows, columns=[*COLUMNS, "channel"]), "skipped": [HOSTILE], "undecided": []}
    found |= {"system": "builtin", "names": 1, "recordings": 1, "voices": 2, "hours": 0.03, "far": 0.01, "note": None}
    write_hits_page(tmp_path / "hits.html", found, {f"{HOSTILE}.wav": 100})
    browser.get((tmp_path / "hits.html").as_uri())
    assert browser.find_element(By.TAG_NAME, "body").text.count(HOSTILE) == 3
    assert not browser.find_elements(By.CSS_SELECTOR, "[onerror]")
    line, first, _ = (each.rect for each in browser.find_elements(By.CSS_SELECTOR, "svg, rect"))
    assert [(first["x"] - line["x"]) / line["width"], first["width"] / line["width"]] == pytest.approx(
        [0.25, 0.1], abs=0.01
    )
