from pathlib import Path

from lndm_pyg.cli.options import OutputPath


def compare(
    runs: list[Path], /, *, out: OutputPath = Path("comparison"), model: list[str] | None = None
) -> None:
    """Write one table (Markdown, CSV and LaTeX) and one side-by-side figure for several runs.

    Args:
        runs: Run directories, or --out directories of eval. Seeds of one setting are averaged.
        out: The output directory.
        model: Your network, as my_package:MyNetwork, if its run has no test results yet.
    """
    from lndm_pyg.evaluation import compare_runs
    from lndm_pyg.models import import_model

    for name in model or ():
        import_model(name)
    print(compare_runs(runs, out), f"Wrote {out}", sep="\n")
