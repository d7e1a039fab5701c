"""Copies runs, histories and a census into results/published, without traces, logs and indentation."""

import argparse
import json
import shutil
from pathlib import Path

RECORDS = {"results.json": "environments", "comparison.json": "environments", "history.json": "timings"}
RECORDS["training.json"] = "trials"


def compact(data):
    return json.dumps(data, separators=(",", ":"), ensure_ascii=False)


def with_few_scripts(rows, is_audit):
    """Of an audit, each finding keeps its reproducer, and so does the first note of each kind. A history would repeat
    them for each release, so it keeps none."""
    kinds = set()
    for row in rows:
        for note in row["notes"]:
            if not is_audit or note["kind"] in kinds:
                note.pop("reproducer", None)
            kinds.add(note["kind"])
        if not is_audit:
            row["findings"] = [{**finding, "reproducer": None} for finding in row["findings"]]
    return rows


def publish(source, target):
    shutil.rmtree(target, ignore_errors=True)
    audits = list(source.iterdir()) if (source / "census.json").is_file() else [source]
    for file in sorted(source.rglob("*")):
        if file.name in RECORDS:
            data = json.loads(file.read_text())
            assert data["meta"].get("finished", True), f"{file} is not finished"
            records = data.pop(RECORDS[file.name])
            if file.name == "training.json":
                records = [{**trial, "policy": None} for trial in records]
            if file.name == "results.json":
                records = with_few_scripts(records, file.parent in audits)
                entries = (entry for row in records for entry in (*row["findings"], *row["notes"]))
                scripts = {file.parent / entry["reproducer"] for entry in entries if entry.get("reproducer")}
                for script in scripts:
                    write(script.read_text(), script, source, target)
            lines = ",\n".join(map(compact, records))
            text = f'{compact(data)[:-1]},"{RECORDS[file.name]}":[\n{lines}\n]}}\n'
        elif file.name == "census.json":
            text = file.read_text()
        elif file.parent.name == "clips":
            shutil.copytree(file.parent, target / file.parent.relative_to(source), dirs_exist_ok=True)
            continue
        else:
            continue
        write(text, file, source, target)


def write(text, file, source, target):
    assert str(Path.home()) + "/" not in text and str(source.resolve()) not in text, f"{file} has a local path"
    copy = target / file.relative_to(source)
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_text(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--into", type=Path, default=Path("results", "published"))
    arguments = parser.parse_args()
    for folder in arguments.folders:
        publish(folder, arguments.into / folder.name)
