"""Check Projected ShapeNet-55, and build its caches."""

from functools import partial

from lndm_pyg.cli import run_script
from lndm_pyg.training.prepare_data import prepare_data

if __name__ == "__main__":
    run_script(partial(prepare_data, "projected55"))
