from pathlib import Path

from lndm_pyg.cli.options import OutputPath


def demo(*, out: OutputPath = Path("lndm-demo")) -> None:
    """Complete a scan of a generated chair with the shipped weights.

    Args:
        out: The directory for the scan, its completion and a picture of both.
    """
    from lndm_pyg.completion import run_demo

    directory = run_demo(out)
    print(f"Wrote {directory / 'completed.ply'} and {directory / 'completed.png'}")
