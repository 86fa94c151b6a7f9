import re
import shutil
from pathlib import Path

import pytest
from support import make_half_scan

from lndm_pyg.io import write_cloud

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "datasets/README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_resolve_and_its_code_runs(
    page, tmp_path, monkeypatch, weights_path, furniture_directory
):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!https:)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    monkeypatch.chdir(tmp_path)
    write_cloud("scan.ply", make_half_scan())
    shutil.copytree(furniture_directory, "my-shapes")
    Path("runs/mine").mkdir(parents=True)
    shutil.copy(weights_path, "runs/mine/best.safetensors")
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, {"__name__": "example"})
