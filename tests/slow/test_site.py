"""The site of the published data, and of a user's own results beside it, in a real browser."""

import json
import re
import shutil
import subprocess
import sys
from html import unescape
from urllib.parse import unquote, urlsplit

import pytest
from harness import TESTS, envaudit

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]

PUBLISHED = TESTS.parent / "results" / "published"
MARKUP = '<img src=x onerror=alert(1)>"&$x$'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(PUBLISHED, folder / "results" / "published")
    own = shutil.copytree(TESTS / "data" / "history-schema-1", folder / "results" / "history" / "core")
    for file in own.rglob("*.json"):
        text = file.read_text().replace("CartPole", json.dumps(MARKUP)[1:-1])
        file.write_text(re.sub('"cpu":"[^"]*"', '"cpu":"Other <b>CPU</b>"', text))
    run = envaudit("site", cwd=folder)
    assert (run.status, run.stderr) == (0, "")
    return folder / "results" / "site"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def is_broken_off(request):
    return request.resource_type == "media" and request.failure == "net::ERR_ABORTED"


@pytest.fixture
def page(browser, site):
    page, complaints = browser.new_page(offline=True), []
    page.on("console", lambda message: complaints.append(message.text))
    # A browser breaks off the request for a video once it has its first frame, or the page is left.
    page.on("requestfailed", lambda request: is_broken_off(request) or complaints.append(request))
    for event in ("pageerror", "dialog"):
        page.on(event, lambda what: complaints.append(what))
    page.on("request", lambda request: request.url.startswith(site.as_uri()) or complaints.append(request.url))
    page.goto((site / "index.html").as_uri())
    yield page
    page.close()
    assert not complaints


def column(page, number):
    return page.locator(f"#all tbody td:nth-child({number})").all_text_contents()


def own_pages(site):
    return [file for file in site.rglob("*.html") if "asv" not in file.relative_to(site).parts]


def test_no_link_is_dead_or_leaves_the_site(site):
    for file in own_pages(site):
        for link in set(re.findall(r'<[a-z]+ [^<>]*?(?:href|src)="([^"]*)"', file.read_text())) - {"data:,"}:
            url = urlsplit(unescape(link))
            target = (file.parent / unquote(url.path)).resolve()
            assert not url.scheme and target.is_file() and target.is_relative_to(site), (file, link)
            assert not url.fragment or f'id="{url.fragment}"' in target.read_text(), (file, link)


def test_search_filter_and_sort(page):
    assert len(column(page, 1)) == 334
    page.fill("[name=search]", "BIPEDAL core")
    assert column(page, 1) == ["BipedalWalker-v3", "BipedalWalkerHardcore-v3"]
    page.fill("[name=search]", "")
    page.select_option("[name=verdict]", "diverged")
    page.select_option("[name=stack]", "robotics")
    assert column(page, 1) == ["FrankaKitchen-v1"]
    page.select_option("[name=verdict]", "")
    page.select_option("[name=stack]", "core")
    for descending in (False, True):
        page.click("th >> text=Steps a second")
        cells = column(page, 3)
        speeds = [float(cell.replace(",", "")) for cell in cells if cell != "not measured"]
        assert speeds == sorted(speeds, reverse=descending) and cells[-1] == "not measured"


def test_cartpoles_slowdown_shows_and_asv_agrees(page, site):
    page.click("#all >> text='CartPole-v1'")
    assert re.search(r"step\s+slower", page.locator("li", has_text="core@0.29.1 → core@1.0.0").inner_text())
    assert page.locator("#training-1 tbody tr").count() >= 3
    results = site.parent / "asv" / "core" / "results"
    (machine,) = (path.name for path in results.iterdir() if path.is_dir() and not path.name.startswith("other"))
    command = [sys.executable, "-m", "asv", "compare", "--config", results.parent / "asv.conf.json", "-m", machine]
    table = subprocess.run([*command, "0.29.1", "1.0.0"], capture_output=True, text=True).stdout
    assert re.search(r"^\| \+ .*(step_seconds|Time of a step)\('CartPole-v1'\)", table, re.MULTILINE), table
    assert {"0.29.1", "1.0.0"} <= json.loads((site / "asv/core/index.json").read_text())["tags"].keys()


def test_the_grid_answers_for_any_two_releases(page):
    page.click("#histories >> text='robotics'")
    between = page.locator("#grid tr", has_text="AdroitHandDoor-v1").locator(".between")
    assert between.inner_text() == "changed"
    page.select_option("[name=from]", "1.4.2")
    assert between.inner_text() == "same"


def test_the_worst_between_is_never_milder_than_a_cell_of_its_row(page, site):
    worst = {}
    for file in site.glob("histories/*"):
        page.goto(file.as_uri())
        for name, between, *cells in page.locator("#grid tbody tr").evaluate_all(
            "rows => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
        ):
            worst[name] = between
            if any("changed" in cell for cell in cells):
                assert between in ("changed", "replaced", "removed", "broken"), name
    names = ("Ant-v5", "LunarLander-v3", "CliffWalking-v1", "Blackjack-v1", "HalfCheetah-v4")
    assert [worst[name] for name in names] == ["changed", "changed", "added", "same", "no data"]


def test_each_kind_of_page_fits_a_phone_and_keeps_markup_as_text(page, site):
    page.set_viewport_size({"width": 360, "height": 740})
    marked = [file for file in own_pages(site) if "onerror" in file.read_text()]
    assert {file.parent.name for file in marked} == {"site", "environments", "comparisons", "histories"}
    others = [*site.glob("histories/*"), *site.glob("environments/bipedalwalker-*"), site / "method.html"]
    for file in {*marked, *others, *sorted(site.glob("comparisons/*"))[:3]}:
        page.goto(file.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, file
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert page.locator("b").count() == 0 and (file not in marked or MARKUP in page.inner_text("main"))
        assert file.name == "method.html" or re.search("Machine: .+ Runtime: ", page.inner_text("main"))
