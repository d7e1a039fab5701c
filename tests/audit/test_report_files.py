"""Users' text stays text in JUnit XML and in Markdown."""

from dataclasses import replace
from xml.etree import ElementTree

from harness import TESTS
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from envaudit.audit.report_files import junit_of, markdown_of
from envaudit.audit.results import load_run
from envaudit.audit.rows import Finding, Note, Verdict

STORED = load_run(TESTS / "data" / "run-schema-1")
MARKUP = ["<b>", "|", "```", "\n", "[x](y)", "*a*", "_a_", " ", "&amp;", "\x00", "\\", "![i](u)", "]]>", "# ", "a"]
TEXTS = st.lists(st.sampled_from(MARKUP), min_size=1).map("".join)


def run_with(text):
    row = replace(
        STORED.rows[0], id=text, findings=(Finding(Verdict.CRASHED, text, "gen"),), notes=(Note("odd", text),)
    )
    return replace(STORED, rows=(row,))


@given(TEXTS | st.text())
def test_junit_is_well_formed(text):
    suite = ElementTree.fromstring(junit_of(run_with(text))).find("testsuite")
    assert [element.tag for element in suite.iter()] == ["testsuite", "testcase", "failure", "system-out"]


@given(TEXTS)
def test_markdown_keeps_its_structure(text):
    def structure(run):
        tokens = MarkdownIt().enable("table").parse(markdown_of(run))
        return [token.type for token in tokens], {child.type for token in tokens for child in token.children or ()}

    assert structure(run_with(text)) == structure(run_with("plain"))


def test_a_run_that_judged_nothing_is_no_pass():
    run = replace(STORED, rows=(replace(STORED.rows[0], findings=(), not_run="needs arguments"),))
    assert ElementTree.fromstring(junit_of(run)).get("errors") == "1" and "could not judge" in markdown_of(run)
