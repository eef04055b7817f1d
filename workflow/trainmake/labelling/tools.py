"""The files in which Label Studio and CVAT take a batch's classes and drafts."""

import json
import urllib.parse
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from trainmake.drawing.boxes import class_colour
from trainmake.labelling.drafts import Draft, Scheme, Shape

PHOTOS = "photos"
_CONTROLS = {"tags": "Choices", "boxes": "RectangleLabels", "polygons": "PolygonLabels"}
_CVAT_TYPES = {"tags": "tag", "boxes": "rectangle", "polygons": "polygon"}


def _colour(number: int) -> str:
    return f"#{bytes(class_colour(number)).hex()}"


def _xml(root: Element) -> bytes:
    ElementTree.indent(root)
    return f"{ElementTree.tostring(root, 'unicode')}\n".encode(errors="replace")


def _json(value: object) -> bytes:
    return json.dumps(value, indent=1).encode()


def _interface(scheme: Scheme) -> Element:
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true")
    control = SubElement(view, _CONTROLS[scheme.kind], name="label", toName="image")
    if scheme.kind == "tags":
        control.set("choice", "multiple" if scheme.multilabel else "single")
    for number, name in enumerate(scheme.classes):
        if scheme.kind == "tags":
            SubElement(control, "Choice", value=name)
        else:
            SubElement(control, "Label", value=name, background=_colour(number))
    return view


def _region(shape: Shape, draft: Draft, scheme: Scheme) -> dict[str, Any]:
    """Label Studio's places are percentages of the photo's sides."""
    points = (100 * shape.points / draft.size).round(4).tolist()
    if scheme.kind == "polygons":
        return {"points": points, "closed": True, "polygonlabels": [shape.label]}
    (x, y), (right, bottom) = points
    sides = {"width": round(right - x, 4), "height": round(bottom - y, 4)}
    return {"x": x, "y": y, **sides, "rotation": 0, "rectanglelabels": [shape.label]}


def _task(draft: Draft, scheme: Scheme, author: str) -> dict[str, Any]:
    values = [_region(shape, draft, scheme) for shape in draft.shapes]
    values += [{"choices": draft.tags}] * bool(draft.tags)
    width, height = draft.size
    shared = {"from_name": "label", "to_name": "image", "type": _CONTROLS[scheme.kind].lower()}
    shared |= {"original_width": width, "original_height": height}  # type: ignore[dict-item]
    result = [shared | {"id": f"r{n}", "value": value} for n, value in enumerate(values)]
    path = urllib.parse.quote(f"{PHOTOS}/{draft.name}", errors="surrogateescape")
    predictions = [{"model_version": author, "result": result}] * bool(result)
    return {"data": {"image": f"/data/local-files/?d={path}"}, "predictions": predictions}


def label_studio(drafts: Sequence[Draft], scheme: Scheme, author: str) -> dict[str, bytes]:
    return {
        "label-studio.json": _json([_task(draft, scheme, author) for draft in drafts]),
        "label-studio-interface.xml": _xml(_interface(scheme)),
    }


def cvat(drafts: Sequence[Draft], scheme: Scheme) -> dict[str, bytes]:
    """Return the drafts as "CVAT for images 1.1", and the labels as a task's Raw tab takes them."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    for number, draft in enumerate(sorted(drafts, key=lambda each: each.name)):
        width, height = map(str, draft.size)
        name = f"{PHOTOS}/{draft.name}"
        image = SubElement(root, "image", id=str(number), name=name, width=width, height=height)
        for tag in draft.tags:
            SubElement(image, "tag", label=tag, source="auto")
        for label, points in draft.shapes:
            shared = {"label": label, "source": "auto", "occluded": "0", "z_order": "0"}
            if scheme.kind == "polygons":
                SubElement(
                    image, "polygon", shared, points=";".join(f"{x:.2f},{y:.2f}" for x, y in points)
                )
            else:
                corners = zip(("xtl", "ytl", "xbr", "ybr"), points.ravel(), strict=True)
                SubElement(image, "box", shared | {key: f"{value:.2f}" for key, value in corners})
    labels = [
        {"name": name, "color": _colour(number), "type": _CVAT_TYPES[scheme.kind], "attributes": []}
        for number, name in enumerate(scheme.classes)
    ]
    return {"cvat.xml": _xml(root), "cvat-labels.json": _json(labels)}
