"""The outputs of each validation: a line of text, a metrics file, curves and sample pictures."""

import sys

from tqdm import tqdm

from lndm_pyg.config import Recipe
from lndm_pyg.evaluation import SamplePrediction, make_panel_rows
from lndm_pyg.files import write_csv_rows
from lndm_pyg.training.run_directory import RunDirectory
from lndm_pyg.viz import save_curves, save_png


def log_validation(
    directory: RunDirectory,
    recipe: Recipe,
    history: list[dict[str, float]],
    samples: list[SamplePrediction],
) -> None:
    row = history[-1]
    tqdm.write(
        f"epoch {row['epoch']:.1f}, {row['seconds'] / 60:.1f} min: "
        f"validation CD-L1 {row['val_cd_l1']:.2f}, CD-L2 {row['val_cd_l2']:.3f} (both x 1000), "
        f"F-score {row['val_f_score']:.3f}, unseen F-score {row['val_unseen_f_score']:.3f}",
        sys.stderr,
    )
    write_csv_rows(directory.metrics_path, history)
    save_curves(directory.path / "curves.png", history)
    rendered_samples = samples[:: max(len(samples) // 4, 1)][:4]
    save_png(directory.path / "samples.png", make_panel_rows(rendered_samples, recipe.data.up))
    if recipe.machine.tensorboard:
        from torch.utils.tensorboard import SummaryWriter

        with SummaryWriter(str(directory.path / "tensorboard")) as writer:
            for name, value in row.items():
                writer.add_scalar(name, value, row["step"])
