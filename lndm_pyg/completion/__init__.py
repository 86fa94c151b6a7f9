"""The completion pipeline, for clouds in memory and for files."""

from lndm_pyg.completion.completer import BATCH_SIZE, Completer, Weights, complete, complete_mesh
from lndm_pyg.completion.demo import run_demo
from lndm_pyg.completion.files import FileOptions, FileResult, complete_files
from lndm_pyg.completion.output_paths import plan_outputs
from lndm_pyg.completion.viewing import show_files

__all__ = [
    "BATCH_SIZE",
    "Completer",
    "FileOptions",
    "FileResult",
    "Weights",
    "complete",
    "complete_files",
    "complete_mesh",
    "plan_outputs",
    "run_demo",
    "show_files",
]
