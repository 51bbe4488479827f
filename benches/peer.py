"""What the peers_*.py scripts share: their command line, and adding to ratios.json."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

Entry = dict[str, float | str]


def filters() -> list[str]:
    """The parts of FILTER in `SCRIPT DIR [FILTER]`. With none, the one part is empty."""
    if len(sys.argv) not in (2, 3):
        raise SystemExit(f"usage: {Path(sys.argv[0]).name} DIR [FILTER]")
    return "".join(sys.argv[2:]).split(",")


def chosen(names: Iterable[str]) -> list[str]:
    """The names that contain a part of FILTER."""
    return [name for name in names if any(part in name for part in filters())]


def record(name: str, entry: Entry) -> None:
    """Sets these fields of one entry in DIR/ratios.json, and keeps all else."""
    print(f"{name}: {entry}")
    file = Path(sys.argv[1], "ratios.json")
    file.parent.mkdir(parents=True, exist_ok=True)
    entries = json.loads(file.read_text()) if file.exists() else {}
    entries.setdefault(name, {"ours": None, "unit": "us"}).update(entry)
    draft = file.with_suffix(".draft")
    draft.write_text(json.dumps(entries, indent=2) + "\n")
    draft.replace(file)
