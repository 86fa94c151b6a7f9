"""``python -m lndm_pyg``, which is what ``torchrun -m`` needs."""

from lndm_pyg.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
