import os
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.image import imread
from support import sample_furniture

from lndm_pyg.cli import main
from lndm_pyg.io import Cloud, write_cloud

NAME = "<img src=x onerror=document.title=1+1> $x^$.ply"


def render_file(directory, suffix):
    points = sample_furniture(3000)
    write_cloud(
        directory / NAME, Cloud(points, {"generated": (points[:, 2] > 0.1).astype(np.uint8)})
    )
    assert main(["show", str(directory / NAME), "-o", str(directory / f"out.{suffix}")]) == 0
    return directory / f"out.{suffix}"


def assert_orange_above_green(picture):
    red, green, blue = imread(picture).transpose(2, 0, 1)[:3]
    greens, oranges = (
        np.nonzero(green > red + 0.15)[0],
        np.nonzero((red > green + 0.2) & (blue < 0.4))[0],
    )
    assert min(len(greens), len(oranges)) > 300
    assert oranges.mean() < greens.mean()


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids this file name")
def test_picture(tmp_path):
    assert_orange_above_green(render_file(tmp_path, "png"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_page_samples_offline_and_names_stay_text(tmp_path):
    flags = "--headless --enable-unsafe-swiftshader --use-angle=swiftshader"
    flags += " --disable-quic --no-first-run"
    flags += " --disable-background-networking --disable-component-update --disable-sync"
    flags += " --virtual-time-budget=5000 --window-size=900,800 --dump-dom" + " --no-sandbox" * (
        os.geteuid() == 0
    )
    profile_flags = [
        f"--user-data-dir={tmp_path}/profile",
        f"--screenshot={tmp_path}/page.png",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    command = ["chromium", *flags.split(), *profile_flags, render_file(tmp_path, "html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>Point clouds</title>" in page
    assert "<h2>&lt;img src=x" in page
    assert_orange_above_green(tmp_path / "page.png")
