"""Audits the zoo of known cases again and again, and counts wrong verdicts, causes and false alarms.

python tools/repeat_zoo.py [--repeats 10] [--healthy] [-- AUDIT OPTIONS]
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from harness import audit_zoo, zoo_answers, zoo_mistakes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--healthy", action="store_true", help="only the cases that must pass")
    parser.add_argument("options", nargs="*")
    arguments = parser.parse_args()
    answers = [answer for answer in zoo_answers() if answer["verdict"] == "identical" or not arguments.healthy]
    wrong = 0
    for number in range(1, arguments.repeats + 1):
        with tempfile.TemporaryDirectory() as folder:
            mistakes = zoo_mistakes(audit_zoo(Path(folder), "--fresh", *arguments.options, answers=answers))
        print(f"repeat {number}: {len(answers) - len(mistakes)} of {len(answers)} right {mistakes or ''}", flush=True)
        wrong += len(mistakes)
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
