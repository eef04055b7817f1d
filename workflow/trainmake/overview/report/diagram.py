"""The pipeline as boxes and arrows, laid out here so that the page needs no Graphviz."""

from collections import defaultdict
from typing import Any

from trainmake.pipeline.graph import State
from trainmake.stages.model.training import Training

_WIDTH, _HEIGHT, _STEP_X, _STEP_Y = 132, 38, 156, 50


def layout(state: State) -> dict[str, Any]:
    parents: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
    done: dict[tuple[str, str], bool] = {}
    for stage in state.graph.listed:
        # Exports and teachers read the data too, but the arrow through the model says enough.
        inputs = [stage.inputs["model"]] if "model" in stage.inputs else stage.inputs.values()
        parents[stage.box()] |= {each.box() for each in inputs}
        if not isinstance(stage, Training):
            done[stage.box()] = done.get(stage.box(), True) and state.current(stage) is not None
    places: dict[tuple[str, str], tuple[int, int]] = {}

    def place(key: tuple[str, str]) -> tuple[int, int]:
        if key not in places:
            before = [place(parent) for parent in sorted(parents[key])]
            column = 1 + max((x for x, _ in before), default=-1)
            row = max(before)[1] if before else 1 + max((y for _, y in places.values()), default=-1)
            while (column, row) in places.values():
                row += 1
            places[key] = column, row
        return places[key]

    needed = set().union(*parents.values())
    for key in (key for key in list(parents) if key not in needed):
        place(key)
    corners = {key: (x * _STEP_X + 2, y * _STEP_Y + 2) for key, (x, y) in places.items()}
    right, bottom = (max((each[axis] for each in corners.values()), default=2) for axis in (0, 1))
    return {
        "boxes": [
            {"kind": kind, "name": name, "x": x, "y": y, "done": done[kind, name]}
            for (kind, name), (x, y) in corners.items()
        ],
        "arrows": [_arrow(corners[a], corners[b]) for b in corners for a in sorted(parents[b])],
        "box": (_WIDTH, _HEIGHT),
        "size": (right + _WIDTH + 2, bottom + _STEP_Y - 2),
    }


def _arrow(start: tuple[int, int], end: tuple[int, int]) -> str:
    """Return an SVG path between the boxes whose top left corners are `start` and `end`."""
    x0, y0, x1, y1 = start[0] + _WIDTH, start[1] + _HEIGHT // 2, end[0], end[1] + _HEIGHT // 2
    path, gap = f"M{x0} {y0}", _STEP_X - _WIDTH
    if x1 - x0 > gap:  # a long arrow runs between the rows, so that it passes behind no box
        path += f" l{gap // 2} {_STEP_Y // 2} H{x1 - gap}"
        x0, y0 = x1 - gap, y0 + _STEP_Y // 2
    return f"{path} C{x1 - 8} {y0} {x0 + 8} {y1} {x1} {y1}"
