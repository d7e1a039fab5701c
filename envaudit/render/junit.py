"""The frame of a `junit.xml`, around the test cases of any command."""

import re
from xml.etree import ElementTree

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_text(cases: list[ElementTree.Element], started: str, obstacles: list[str]) -> str:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="envaudit", timestamp=started.rstrip("Z"))
    suite.extend(cases)
    if obstacles and suite.find("testcase/error") is None:
        whole = ElementTree.SubElement(suite, "testcase", classname="envaudit", name="the run")
        ElementTree.SubElement(whole, "error", message="; ".join(obstacles))
    for element in (root, suite):
        element.set("tests", str(len(suite)))
        for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            element.set(name, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'
