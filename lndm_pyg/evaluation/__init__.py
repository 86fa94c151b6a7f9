"""Protocols, scores and tables. Predictions come from the same ``Completer`` that users call."""

from lndm_pyg.evaluation.comparison import compare_runs
from lndm_pyg.evaluation.protocols import PROTOCOLS
from lndm_pyg.evaluation.report import Report, format_markdown_table
from lndm_pyg.evaluation.runner import evaluate
from lndm_pyg.evaluation.scoring import (
    SamplePrediction,
    compute_metrics,
    make_panel_rows,
    predict_samples,
)

__all__ = [
    "PROTOCOLS",
    "Report",
    "SamplePrediction",
    "compare_runs",
    "compute_metrics",
    "evaluate",
    "format_markdown_table",
    "make_panel_rows",
    "predict_samples",
]
