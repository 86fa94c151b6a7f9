"""One table and one figure for several runs."""

import csv
import json
import re
import tempfile
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import torch

from lndm_pyg.config import load_saved_recipe
from lndm_pyg.errors import InputError
from lndm_pyg.evaluation.report import (
    HIGHER_IS_BETTER,
    TITLES,
    Scores,
    align_markdown,
    escape_markdown,
)
from lndm_pyg.evaluation.runner import evaluate
from lndm_pyg.evaluation.scoring import SamplePrediction, compute_metrics
from lndm_pyg.evaluation.stored import EXAMPLES_NAME, load_examples
from lndm_pyg.files import get_real_path, read_text, wrap_read_errors, write_csv_rows, write_text
from lndm_pyg.models import get_model_class
from lndm_pyg.viz import Panel, save_comparison

_MAX_RUNS = 100
_DETAIL_KEYS = ("cd_l2_to_target", "cd_l2_from_target")  # In the CSV file alone.
_LATEX_ESCAPES = {
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
}


class _Run(NamedTuple):
    path: Path
    settings: dict[str, Any]  # Empty for the output directory of an evaluation.
    scores: Scores
    sample_names: list[str]
    examples: list[SamplePrediction]
    up: Any


def _read_results(path: Path, directory: Path, settings: dict[str, Any]) -> _Run:
    with wrap_read_errors(directory / "results.json", "JSON"):
        results = json.loads(read_text(directory / "results.json"))
        scores = {key: float(results["mean"][key]) for key in TITLES if key in results["mean"]}
    with wrap_read_errors(directory / "samples.csv", "CSV"):
        names = [
            row["name"] for row in csv.DictReader(read_text(directory / "samples.csv").splitlines())
        ]
    return _Run(path, settings, scores, names, load_examples(directory), results["up"])


def _read_run(path: Path) -> _Run:
    settings_path, settings = path / "settings.toml", {}
    if settings_path.exists():
        with wrap_read_errors(settings_path, "TOML"):
            settings = tomllib.loads(read_text(settings_path))
    for directory in (path / "test", path):
        if (directory / EXAMPLES_NAME).exists():
            return _read_results(path, directory, settings)
    if not settings:
        raise InputError(f"{path}: is neither a run directory nor the --out directory of eval")
    with tempfile.TemporaryDirectory() as temporary_directory:  # A run is only read.
        evaluate(
            load_saved_recipe(settings_path, machine={"devices": 1, "accelerator": "auto"}),
            path,
            temporary_directory,
        )
        return _read_results(path, Path(temporary_directory), settings)


def _check_same_samples(run: _Run, first: _Run) -> None:
    pairs = zip(run.examples, first.examples, strict=False)
    if run.sample_names != first.sample_names or not all(
        torch.equal(a.input_points, b.input_points)
        and torch.equal(a.target_points, b.target_points)
        for a, b in pairs
    ):
        raise InputError(
            f"{run.path}: was scored on other samples than {first.path}; "
            "score both with one lndm eval recipe, and compare their --out directories"
        )


def _group_seeds(runs: list[_Run]) -> dict[str, list[_Run]]:
    """Label the groups of runs whose settings differ in the seed alone."""
    groups: dict[str, list[_Run]] = defaultdict(list)
    for run in runs:
        settings = {
            key: value
            for key, value in run.settings.items()
            if key not in ("seed", "machine", "root")
        }
        key = json.dumps(settings, sort_keys=True, default=str) if settings else str(run.path)
        # With equal seeds, the runs differ in something that the settings do not record.
        is_repeat = any(
            other.settings.get("seed") == run.settings.get("seed") for other in groups[key]
        )
        groups[str(run.path) if is_repeat else key].append(run)
    labeled = {}
    for group in groups.values():
        names = [get_real_path(run.path).name for run in group]
        label = re.sub(r"[-_ ]*(seed)?[-_ ]*\d+$", "", names[0]) if len(group) > 1 else names[0]
        if len(group) == 1 and "seed" in group[0].settings:
            label = label.removesuffix(f"-{group[0].settings['seed']}")
        label = (label or names[0]) + get_model_class(
            group[0].settings.get("model", ":")
        ).label_suffix
        labeled[str(group[0].path) if label in labeled else label] = group
    return labeled


def _format_cells(groups: dict[str, list[_Run]], key: str, separator: str, bold: str) -> list[str]:
    """Return each group's mean and standard deviation. The best mean is formatted with ``bold``."""
    values = [[run.scores[key] for run in group] for group in groups.values()]
    best = (max if key in HIGHER_IS_BETTER else min)(map(fmean, values))
    decimals = 3 if max(map(max, values)) < 2 else 2
    return [
        (bold if fmean(seeds) == best else "%s") % f"{fmean(seeds):.{decimals}f}"
        + (f"{separator}{stdev(seeds):.{decimals}f}" if len(seeds) > 1 else "")
        for seeds in values
    ]


def _format_latex(groups: dict[str, list[_Run]], keys: list[str]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\x00-\x1f\x7f]", " ", text).translate(str.maketrans(_LATEX_ESCAPES))

    columns = (_format_cells(groups, key, r" $\pm$ ", r"\textbf{%s}") for key in keys)
    rows = [" & ".join(row) + r" \\" for row in zip(map(escape, groups), *columns, strict=True)]
    header = " & ".join(["Model", *(escape(TITLES[key]) for key in keys)]) + r" \\"
    start = [
        "% Requires the package booktabs.",
        rf"\begin{{tabular}}{{l{'r' * len(keys)}}}",
        r"\toprule",
    ]
    return "\n".join([*start, header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def _make_figure_rows(runs: list[_Run]) -> list[list[Panel]]:
    rows = []
    for samples in zip(*(run.examples for run in runs), strict=True):
        up = runs[0].up
        scan = samples[0].input_points.numpy()
        target = samples[0].target_points.numpy()
        row = [Panel("", scan, up=up)]
        for sample in samples:
            error = compute_metrics(sample).get("cd_l1")
            row.append(
                Panel(
                    "" if error is None else f"{error:.1f}",
                    scan,
                    sample.generated_points.numpy(),
                    up,
                )
            )
        rows.append([*row, Panel("", scan, up=up, target_points=target)] if len(target) else row)
    return rows


def compare_runs(paths: Sequence[str | Path], out: str | Path) -> str:
    """Write ``comparison.{md,csv,tex,png,pdf}`` in ``out``, and return the Markdown table.

    Args:
        paths: Run directories, or the output directories of :func:`evaluate`. A run without saved
            test results is evaluated.
    """
    if not 1 <= len(paths) <= _MAX_RUNS:
        raise InputError(f"pass from 1 to {_MAX_RUNS} runs, not {len(paths)}")
    runs, out = [_read_run(Path(path)) for path in dict.fromkeys(paths)], Path(out)
    for run in runs[1:]:
        _check_same_samples(run, runs[0])
    groups = _group_seeds(runs)
    keys = [
        key for key in TITLES if key not in _DETAIL_KEYS and all(key in run.scores for run in runs)
    ]
    columns = (_format_cells(groups, key, " ± ", "**%s**") for key in keys)
    counts = (str(len(group)) for group in groups.values())
    rows = [list(row) for row in zip(map(escape_markdown, groups), counts, *columns, strict=True)]
    table = align_markdown([["Model", "Seeds", *(TITLES[key] for key in keys)], *rows])
    table += "\n\nDistances are x 1000 unless stated. ± is the standard deviation over seeds.\n"
    write_text(out / "comparison.md", table)
    write_text(out / "comparison.tex", _format_latex(groups, keys))
    write_csv_rows(
        out / "comparison.csv",
        [
            {"model": label, "run": str(run.path), **run.scores}
            for label, group in groups.items()
            for run in group
        ],
    )
    panel_rows = _make_figure_rows([group[0] for group in groups.values()])
    titles = ["Input", *groups, "Ground truth"][: len(panel_rows[0])]
    save_comparison([out / "comparison.png", out / "comparison.pdf"], titles, panel_rows)
    return table
