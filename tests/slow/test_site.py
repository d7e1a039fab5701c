"""The site of the published data, and of a user's own results beside it, in a real browser."""

import functools
import http.server
import json
import math
import re
import shutil
import subprocess
import sys
import threading
from html import unescape
from urllib.parse import unquote, urlsplit

import pytest
from harness import TESTS, envaudit

from envaudit.history.results import load_history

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


def drawn(page):
    page.wait_for_selector("body[data-drawn]", timeout=120_000)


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
    drawn(page)
    yield page
    page.close()
    assert not complaints


def column(page, number):
    return page.locator(f"#all tbody td:nth-child({number})").all_text_contents()


def own_pages(site):
    return [file for file in site.rglob("*.html") if "asv" not in file.relative_to(site).parts]


def test_no_link_is_dead_or_leaves_the_site_but_for_a_commit(site):
    for file in own_pages(site):
        for link in set(re.findall(r'<[a-z]+ [^<>]*?(?:href|src)="([^"]*)"', file.read_text())) - {"data:,"}:
            url = urlsplit(unescape(link))
            if re.fullmatch(r"https://github\.com/Farama-Foundation/[\w-]+/commit/v?[\d.]+", link):
                continue
            target = (file.parent / (unquote(url.path) or file.name)).resolve()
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


def test_one_click_says_when_cartpole_got_slower_by_how_much_and_why_and_asv_agrees(page, site):
    assert page.locator("main h2").first.inner_text().startswith("Speed")
    first = page.locator("#regressions li", has_text="CartPole-v1").first
    assert re.search(r"step\s+slower\s+1\.62.*Cause: gymnasium 0\.29\.1 -> 1\.0\.0", first.inner_text(), re.DOTALL)
    first.get_by_text("CartPole-v1").click()
    answer = page.locator(".timeline .news > li", has_text="core@0.29.1 → core@1.0.0").inner_text()
    assert re.search(r"2024-10-08.*Step\s+slower\s+1\.62.*Cause: gymnasium.*a step, now", answer, re.DOTALL), answer
    assert "by instructions" in page.inner_text(".timeline table")
    assert any("within 10%" in file.read_text() for file in site.glob("environments/hopper-*"))  # an open cost
    assert page.locator("#training-1 tbody tr").count() >= 3
    results = site.parent / "asv" / "core" / "results"
    (machine,) = (path.name for path in results.iterdir() if path.is_dir() and not path.name.startswith("other"))
    command = [sys.executable, "-m", "asv", "compare", "--config", results.parent / "asv.conf.json", "-m", machine]
    table = subprocess.run([*command, "0.29.1", "1.0.0"], capture_output=True, text=True).stdout
    assert re.search(r"^\| \+ .*(step_seconds|Time of a step)\('CartPole-v1'\)", table, re.MULTILINE), table
    assert {"0.29.1", "1.0.0"} <= json.loads((site / "asv/core/index.json").read_text())["tags"].keys()


def test_one_click_says_what_changed_in_the_last_release_and_which_package_did_it(page):
    page.get_by_text("What changed in 1.4.0").click()
    assert re.match(r"mujoco [\d.]+ -> [\d.]+\s+Humanoid-v5\s+changed", page.inner_text("#causes li"))


def test_charts_can_be_hovered_and_clicked_and_share_their_axis(page):
    ranges = "[...document.querySelectorAll('.js-plotly-plot')].map((chart) => String(chart.layout.xaxis.range))"
    before = page.evaluate(ranges)
    assert (len(before), len(set(before))) == (5, 1)
    chart = page.locator("#histories .card", has_text="0.29.1 to 1.4.0").locator(".chart")
    box = chart.locator(".nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + 20, steps=5)
    page.mouse.up()
    page.wait_for_function(f"before => {ranges}.every((range) => range !== before)", arg=before[0])
    assert len(set(page.evaluate(ranges))) == 1

    dot = chart.locator(".trace").first.locator(".point").nth(1).bounding_box()
    page.mouse.move(dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2, steps=3)
    label = chart.locator(".hovertext", has_text="1.0.0, 2024-10-08")  # waits, as the label lags behind the mouse
    assert "MountainCarContinuous" in label.text_content()
    page.wait_for_timeout(500)  # or it is the second half of a double click
    page.mouse.down()
    page.mouse.up()
    page.wait_for_url("**/environments/mountaincarcontinuous-*")


def test_the_grid_answers_for_any_two_releases(page):
    page.click("#histories >> text='robotics'")
    between = page.locator("#grid tr", has_text="AdroitHandDoor").locator(".between .badge").first
    assert between.inner_text() == "changed"
    page.select_option("[name=from]", label="1.4.2")
    assert between.inner_text() == "same"


def test_the_grid_has_costs_and_one_row_for_all_versions_of_an_id(page):
    page.locator("#histories .card", has_text="0.29.1 to 1.4.0").get_by_text("Compare any two").click()
    rows = page.locator("#grid tbody th").all_text_contents()
    assert rows.count("Ant") == 1 and "phys2d/CartPole" not in rows
    assert "phys2d/CartPole" in page.locator("details #idle tbody th").all_text_contents()
    row = page.locator("#grid tr", has=page.get_by_text("CartPole", exact=True))
    assert "step 1.62" in row.locator("td[data-word]").nth(1).inner_text()
    steps = [pairing.costs["step_seconds"] for pairing in cartpoles_steps()]
    net = re.search(r"step ([\d.]+). \(([\d.]+) to ([\d.]+)\)", row.locator(".between").inner_text())
    ratio, low, high = map(float, net.groups())
    assert ratio == pytest.approx(math.prod(cost.ratio for cost in steps), abs=0.006)
    assert math.prod(cost.low for cost in steps) < low < ratio < high < math.prod(cost.high for cost in steps)
    page.select_option("[name=to]", label="1.0.0")
    assert f"({steps[0].low:.3g} to {steps[0].high:.3g})" in row.locator(".between").inner_text()


def cartpoles_steps():
    history = load_history(PUBLISHED / "history" / "core")
    return [row for step in history.steps for row in history.comparison(*step).rows if row.id == "CartPole-v1"]


def test_the_worst_between_is_never_milder_than_a_cell_of_its_row(page, site):
    worst = {}
    for file in site.glob("histories/*"):
        page.goto(file.as_uri())
        for name, between, *cells in page.locator("#grid tbody tr").evaluate_all(
            "rows => rows.map((row) => [...row.cells].map((at) => (at.querySelector('.badge') ?? at).textContent))"
        ):
            worst[name] = between
            if "changed" in cells:
                assert between in ("changed", "removed", "broken"), name
    names = ("Ant", "LunarLander", "CliffWalkingSlippery", "Blackjack")
    assert [worst[name] for name in names] == ["changed", "changed", "added", "same"]


def test_asvs_pages_ask_the_network_for_nothing_and_show_versions(browser, site):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        home, page, complaints = f"http://127.0.0.1:{server.server_port}/", browser.new_page(), []
        page.route(lambda url: not url.startswith(home), lambda route: (complaints.append(route), route.abort()))
        page.on("pageerror", complaints.append)
        page.goto(f"{home}asv/core/index.html#/regressions")
        row = page.locator("tr", has_text="track_step_seconds('CartPole-v1')").first
        assert row.get_by_text("v1.0.0").get_attribute("href").endswith("/Gymnasium/commit/v1.0.0")
        row.locator("a").first.click()
        page.wait_for_selector("#main-graph canvas")
        page.goto(f"{home}asv/core/index.html#/summarylist")
        page.wait_for_selector("#summarylist-display td >> text=CartPole-v1")
        page.close()
        server.shutdown()
    assert not complaints


def test_each_kind_of_page_fits_a_phone_and_keeps_markup_as_text(page, site):
    page.set_viewport_size({"width": 360, "height": 740})
    marked = [file for file in own_pages(site) if "onerror" in file.read_text()]
    assert {file.parent.name for file in marked} == {"site", "environments", "comparisons", "histories"}
    others = [*site.glob("histories/*"), *site.glob("environments/bipedalwalker-*"), site / "method.html"]
    for file in {*marked, *others, *sorted(site.glob("comparisons/*"))[:3]}:
        page.goto(file.as_uri())
        if page.locator(".chart").count():
            drawn(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, file
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert page.locator("b").count() == 0 and (file not in marked or MARKUP in page.inner_text("main"))
        assert file.name == "method.html" or re.search("Machine: .+ Runtime: ", page.inner_text("main"))
