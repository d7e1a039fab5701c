"""Builds the site from the published data, and from that data with each environment copied ten times."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PUBLISHED = Path(__file__).parent.parent / "results" / "published"


def multiplied(folder, times):
    """Copies get ids of their own, in audits, comparisons and timings alike. Returns the size of the full audit."""

    def renamed(name, number):
        return f"copy{number}-{name}" if name and number else name

    def copies(record):
        names = [key for key in ("id", "old_id", "new_id") if key in record]
        return [{**record, **{key: renamed(record[key], number) for key in names}} for number in range(times)]

    shutil.copytree(PUBLISHED, folder)
    for file in folder.rglob("*.json"):
        data = json.loads(file.read_text())
        for key in {"environments", "timings"} & data.keys():
            data[key] = [copy for record in data[key] for copy in copies(record)]
        for release in data.get("releases", ()):
            release["ids"] = [renamed(name, number) for name in release["ids"] for number in range(times)]
        file.write_text(json.dumps(data))
    return len(re.findall('"verdict"', (folder / "audit" / "results.json").read_text()))


def front_page_seconds(page):
    """To load it, and to search and sort in it."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        seconds = []
        for act in (
            lambda: tab.goto(page.as_uri()),
            lambda: tab.click("text=Steps a second"),
            lambda: tab.fill("[name=search]", "door"),
        ):
            started = time.perf_counter()
            act()
            tab.evaluate("new Promise(requestAnimationFrame)")
            seconds.append(time.perf_counter() - started)
    return "loads in {:.2f} s, sorts in {:.2f} s, searches in {:.2f} s".format(*seconds)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    taken = []
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            count, started = multiplied(Path(scratch, "results", "published"), times), time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "envaudit", "site"], cwd=scratch, check=True, stdout=subprocess.DEVNULL
            )
            taken.append(time.perf_counter() - started)
            front = (
                front_page_seconds(Path(scratch, "results/site/index.html"))
                if shutil.which("chromium")
                else "not opened"
            )
            print(f"{count} environments: built in {taken[-1]:.1f} s; the front page {front}")
    print(f"ten times as many take {taken[1] / taken[0]:.1f} times as long")


if __name__ == "__main__":
    main()
