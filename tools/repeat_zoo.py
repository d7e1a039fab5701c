"""Audits both zoos of known cases again and again, and counts wrong verdicts, causes and false alarms.

python tools/repeat_zoo.py [--repeats 10] [--healthy] [-- AUDIT OPTIONS]
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from harness import audit_depth_zoo, audit_zoo, depth_mistakes, zoo_answers, zoo_mistakes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--healthy", action="store_true", help="only the cases that must pass")
    parser.add_argument("options", nargs="*")
    arguments = parser.parse_args()
    zoos = {"answers.json": (audit_zoo, zoo_mistakes), "depth-answers.json": (audit_depth_zoo, depth_mistakes)}
    wrong = 0
    for number, (name, (run, judge)) in itertools.product(range(1, arguments.repeats + 1), zoos.items()):
        answers = [answer for answer in zoo_answers(name) if answer["verdict"] == "identical" or not arguments.healthy]
        with tempfile.TemporaryDirectory() as folder:
            mistakes = judge(run(Path(folder), "--fresh", *arguments.options, answers=answers))
        right = f"{len(answers) - len(mistakes)} of {len(answers)} right"
        print(f"repeat {number}, {name}: {right} {mistakes or ''}", flush=True)
        wrong += len(mistakes)
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
