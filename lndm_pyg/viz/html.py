"""An interactive page, through plotly. Its script is embedded, so it works offline."""

import html
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from lndm_pyg.files import write_text
from lndm_pyg.viz.panel import Panel


def _format_section(panel: Panel) -> str:
    layers = list(panel.iterate_layers())
    origin = layers[0].points.mean(0)  # WebGL works in float32.
    figure = go.Figure(
        layout={"margin": dict.fromkeys("lrtb", 0), "showlegend": True, "height": 640}
    )
    for name, points, colors, faces in layers:
        trace = dict(zip("xyz", (points - origin).T.astype(np.float32), strict=True))
        trace |= {"name": name, "hoverinfo": "skip"}
        codes = [f"#{code:06x}" for code in (255 * colors).round().astype(int) @ [2**16, 2**8, 1]]
        if faces is None:
            marker = {"size": 1.5, "color": codes if len(codes) > 1 else codes[0]}
            figure.add_scatter3d(**trace, mode="markers", marker=marker)
        else:
            color = {"vertexcolor": codes} if len(codes) > 1 else {"color": codes[0]}
            figure.add_mesh3d(
                **trace, **color, **dict(zip("ijk", faces.T.astype(np.int32), strict=True))
            )
    hidden = {f"{axis}axis": {"visible": False} for axis in "xyz"}
    figure.update_layout(scene={"aspectmode": "data", **hidden}, legend={"itemsizing": "constant"})
    plot = figure.to_html(full_html=False, include_plotlyjs=False, config={"displaylogo": False})
    # The title stays outside plotly, which would read tags in it.
    return f"<section><h2>{html.escape(panel.title)}</h2>{plot}</section>"


def save_html(path: str | Path, panels: Sequence[Panel]) -> None:
    style = "body{font-family:sans-serif;display:flex;flex-wrap:wrap}"
    style += "section{flex:1 1 560px;min-width:0}"
    head = f'<meta charset="utf-8"><title>Point clouds</title><style>{style}</style>'
    head += f"<script>{get_plotlyjs()}</script>"
    body = "".join(map(_format_section, panels))
    write_text(
        path,
        f"<!doctype html><html><head>{head}</head><body>{body}</body></html>",
    )
