"""Copies runs, histories and a census into results/published, without traces, logs and indentation."""

import argparse
import json
import shutil
from pathlib import Path

RECORDS = {"results.json": "environments", "comparison.json": "environments", "history.json": "timings"}
RECORDS["training.json"] = "trials"


def compact(data):
    return json.dumps(data, separators=(",", ":"), ensure_ascii=False)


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
            if file.name == "results.json" and file.parent not in audits:  # a history repeats them for each release
                records = [{**row, "findings": [{**f, "reproducer": None} for f in row["findings"]]} for row in records]
            lines = ",\n".join(map(compact, records))
            text = f'{compact(data)[:-1]},"{RECORDS[file.name]}":[\n{lines}\n]}}\n'
        elif file.name == "census.json" or (file.parent.parent in audits and file.match("reproducers/*.py")):
            text = file.read_text()
        elif file.parent.name == "clips":
            shutil.copytree(file.parent, target / file.parent.relative_to(source), dirs_exist_ok=True)
            continue
        else:
            continue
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
