"""An evaluation's results, as a table for the terminal, JSON and Markdown."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from lndm_pyg.files import write_csv_rows, write_text

Scores = dict[str, float]
TITLES = {
    "cd_l1": "CD-L1",
    "cd_l2": "CD-L2",
    "cd_l2_x10000": "CD-L2 x 10,000",
    "cd_l2_to_target": "L2 out>true",
    "cd_l2_from_target": "L2 true>out",
    "f_score": "F-score@0.01",
    "unseen_f_score": "Unseen F",
    "dcd": "DCD",
    "emd": "EMD",
    "fidelity": "Fidelity",
    "fidelity_squared": "Fidelity, squared",
    "ucd": "UCD x 10,000",
    "uhd": "UHD x 100",
    "mmd": "MMD (CD-L2)",
    "consistency": "Consistency (CD-L2)",
}
HIGHER_IS_BETTER = ("f_score", "unseen_f_score")


def _average_scores(rows: list[dict[str, Any]]) -> Scores:
    return {key: fmean(row[key] for row in rows) for key in TITLES if key in rows[0]}


def _group_by_category(rows: list[dict[str, Any]]) -> dict[str, Scores]:
    groups = defaultdict(list)
    for row in rows:
        groups[row["category"]].append(row)
    return {category: _average_scores(groups[category]) for category in sorted(groups)}


def average_by_category(rows: list[dict[str, Any]]) -> Scores:
    """Average the scores within each category, then over the categories."""
    return _average_scores(list(_group_by_category(rows).values()))


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\|<>\[\]*`&])", r"\\\1", re.sub(r"[\x00-\x1f\x7f]", " ", text))


def align_markdown(cells: list[list[str]]) -> str:
    """Format a header and rows as a table, with the columns aligned for a terminal."""
    name_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    rule = ["-" * name_width, *("-" * (width - 1) + ":" for width in widths)]
    lines = (
        [row[0].ljust(name_width), *map(str.rjust, row[1:], widths)]
        for row in (cells[0], rule, *cells[1:])
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_markdown_table(rows: dict[str, Scores], heading: str) -> str:
    """Format a row of scores per name."""
    keys = [key for key in TITLES if any(key in scores for scores in rows.values())]
    cells = [
        [escape_markdown(name), *(f"{scores[key]:.3f}" if key in scores else "" for key in keys)]
        for name, scores in rows.items()
    ]
    return align_markdown([[heading, *(TITLES[key] for key in keys)], *cells])


@dataclass
class Report:
    """Scores are averaged per category, and then over the categories."""

    per_sample: list[dict[str, Any]]  # name, category and scores
    input_alone: list[dict[str, Any]]  # The same for the uncompleted inputs, if there are targets.
    notes: list[str]  # How the scores were computed.
    overall: Scores = field(default_factory=dict)  # Scores that are not per sample.
    extra_rows: dict[str, Scores] = field(default_factory=dict)  # Such as one per difficulty.
    up: Any = "z"  # The dataset's, for pictures.

    @property
    def categories(self) -> dict[str, Scores]:
        return _group_by_category(self.per_sample)

    @property
    def mean(self) -> Scores:
        return average_by_category(self.per_sample) | self.overall

    @property
    def input_mean(self) -> Scores:
        return average_by_category(self.input_alone) if self.input_alone else {}

    def to_json(self) -> str:
        record = {
            "mean": self.mean,
            "categories": self.categories,
            "samples": len(self.per_sample),
            "input_alone": {
                "mean": self.input_mean,
                "categories": _group_by_category(self.input_alone),
            },
            "extra_rows": self.extra_rows,
            "notes": self.notes,
            "up": self.up,
        }
        return json.dumps(record, indent=2)

    def __str__(self) -> str:
        rows = self.categories | {"(mean)": self.mean}
        rows |= {f"({name})": scores for name, scores in self.extra_rows.items()}
        if self.input_alone:
            rows["(input alone)"] = self.input_mean
        return "\n".join([format_markdown_table(rows, "Category"), "", *self.notes])

    def save(self, directory: Path) -> None:
        write_text(directory / "results.json", self.to_json() + "\n")
        write_text(directory / "results.md", f"{self}\n")
        write_csv_rows(directory / "samples.csv", self.per_sample)
