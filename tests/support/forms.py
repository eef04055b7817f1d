"""One drawing in each form of annotation. A scene is a photo's name and its things, each a class and a polygon."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from support.boxes import bndbox, text
from trainmake.datasets.photos.demo import landscape

SIZE = (96, 64)
CLASSES = ("door", "größe", "猫")


def scenes(count=24):
    for number in range(count):
        things = []
        for place in range(1 + number % 3):
            x, y = 4 + 30 * place + number % 5, 4 + number
            things.append(
                (CLASSES[(number + place) % 3], [x, y, x + 20, y + 4, x + 16, y + 28, x, y + 24])
            )
        yield f"{number + 1:06}.jpg", things


def corners(polygon):
    return [
        *np.reshape(polygon, (-1, 2)).min(0).tolist(),
        *np.reshape(polygon, (-1, 2)).max(0).tolist(),
    ]


def sides(polygon):
    left, top, right, bottom = corners(polygon)
    return [left, top, right - left, bottom - top]


def points(polygon, scale=(1, 1)):
    return (np.reshape(polygon, (-1, 2)) / scale).tolist()


def draw_photos(drawn, folder="images"):
    Path("data", folder).mkdir(parents=True)
    for number, (name, _) in enumerate(drawn):
        random = np.random.default_rng(number)
        pixels = (
            np.asarray(landscape(random, "day", *SIZE)) // 2
            + random.integers(0, 9, (8, 12, 3)).repeat(8, 0).repeat(8, 1) * 14
        )
        Image.fromarray(pixels.astype(np.uint8)).save(Path("data", folder, name))


def coco(drawn, outlined):
    images = [
        {"id": n, "file_name": name, "width": SIZE[0], "height": SIZE[1]}
        for n, (name, _) in enumerate(drawn)
    ]
    rows = [
        {
            "image_id": n,
            "category_id": CLASSES.index(label),
            "bbox": sides(p),
            "segmentation": [p] * outlined,
        }
        for n, (_, things) in enumerate(drawn)
        for label, p in things
    ]
    categories = [{"id": n, "name": name} for n, name in enumerate(CLASSES)]
    text("job.json", {"images": images, "annotations": rows, "categories": categories})


def voc(drawn, outlined):
    for name, things in drawn:
        inside = "".join(
            f"<object><name>{n}</name>{bndbox(*corners(p))}</object>" for n, p in things
        )
        text(f"Annotations/{name[:-4]}.xml", f"<annotation>{inside}</annotation>")


def yolo(drawn, outlined):
    text("classes.txt", "\n".join(CLASSES))
    for name, things in drawn:
        rows = []
        for label, polygon in things:
            start, end = np.array(points(corners(polygon), SIZE))
            values = (
                np.ravel(points(polygon, SIZE))
                if outlined
                else [*(start + end) / 2, *(end - start)]
            )
            rows.append(" ".join(map(str, [CLASSES.index(label), *values])))
        text(f"labels/{name[:-4]}.txt", "\n".join(rows))


def labelme(drawn, outlined):
    for name, things in drawn:
        kind = "polygon" if outlined else "rectangle"
        shapes = [
            {"label": n, "shape_type": kind, "points": points(p if outlined else corners(p))}
            for n, p in things
        ]
        text(f"images/{name[:-4]}.json", {"shapes": shapes})


def kitti(drawn, outlined):
    for name, things in drawn:
        rows = (" ".join(map(str, [n, 0, 0, -10, *corners(p), *[-1] * 7])) for n, p in things)
        text(f"label_2/{name[:-4]}.txt", "\n".join(rows))


def tfcsv(drawn, outlined):
    rows = (
        ",".join(map(str, [name, *SIZE, n, *corners(p)]))
        for name, things in drawn
        for n, p in things
    )
    text("_annotations.csv", "\n".join(["filename,width,height,class,xmin,ymin,xmax,ymax", *rows]))


def retinanet(drawn, outlined):
    rows = (",".join(map(str, [name, *corners(p), n])) for name, things in drawn for n, p in things)
    text("images/_annotations.csv", "\n".join(rows))


def createml(drawn, outlined):
    def thing(label, polygon):
        left, top, width, height = sides(polygon)
        place = {"x": left + width / 2, "y": top + height / 2, "width": width, "height": height}
        return {"label": label, "coordinates": place}

    text(
        "all.json",
        [{"image": name, "annotations": [thing(*t) for t in things]} for name, things in drawn],
    )


def _via_regions(things, outlined):
    for label, polygon in things:
        shape = {
            "name": "rect",
            **dict(zip(("x", "y", "width", "height"), sides(polygon), strict=True)),
        }
        if outlined:
            shape = {"name": "polygon", "all_points_x": polygon[::2], "all_points_y": polygon[1::2]}
        yield {"shape_attributes": shape, "region_attributes": {"Sorte": label, "remark": ""}}


def via_1(drawn, outlined):
    photos = {
        f"{n}9": {"filename": n, "regions": dict(enumerate(_via_regions(t, outlined)))}
        for n, t in drawn
    }
    text("images/via_region_data.json", photos)


def via_2(drawn, outlined):
    photos = {
        f"{n}9": {"filename": n, "regions": list(_via_regions(t, outlined))} for n, t in drawn
    }
    text("project.json", {"_via_settings": {}, "_via_img_metadata": photos})


def _cvat_shape(polygon, outlined, more):
    if outlined:
        return f'<polygon {more} points="{";".join(f"{x},{y}" for x, y in points(polygon))}"/>'
    return '<box {} xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format(more, *corners(polygon))


def cvat(drawn, outlined):
    images = (
        f'<image name="{name}" width="96" height="64">'
        + "".join(_cvat_shape(p, outlined, f'label="{n}"') for n, p in things)
        + "</image>"
        for name, things in drawn
    )
    text("annotations.xml", f"<annotations><version>1.1</version>{''.join(images)}</annotations>")


def cvat_tracks(drawn, outlined):
    tracks = (
        f'<track label="{n}">'
        + "".join(
            _cvat_shape(p, outlined, f'frame="{frame + end}" outside="{end}"') for end in (0, 1)
        )
        + "</track>"
        for frame, (_, things) in enumerate(drawn)
        for n, p in things
    )
    text("annotations.xml", f"<annotations>{''.join(tracks)}</annotations>")


def mot(drawn, outlined):
    rows = (
        ",".join(map(str, [frame, 1, *sides(p), 1, CLASSES.index(n) + 1, 1]))
        for frame, (_, things) in enumerate(drawn, 1)
        for n, p in things
    )
    text("gt/gt.txt", "\n".join(rows))
    text("gt/labels.txt", "\n".join(CLASSES))


def label_studio_tasks(drawn, outlined):
    def result(label, polygon):
        percent = np.array(SIZE) / 100
        place = dict(
            zip(
                ("x", "y", "width", "height"),
                (sides(polygon) / np.tile(percent, 2)).tolist(),
                strict=True,
            )
        )
        kind, value = (
            ("polygon", {"points": points(polygon, percent)}) if outlined else ("rectangle", place)
        )
        size = {"original_width": SIZE[0], "original_height": SIZE[1]}
        names = {"from_name": kind, "to_name": "image", "type": f"{kind}labels"}
        return size | names | {"value": value | {f"{kind}labels": [label]}}

    return [
        {
            "id": number,
            "data": {"image": f"/data/upload/1/0a1b2c3d-{name}"},
            "annotations": [
                {"id": number, "completed_by": 1, "result": [result(*t) for t in things]}
            ],
        }
        for number, (name, things) in enumerate(drawn)
    ]


def label_studio(drawn, outlined):
    text("project-1.json", json.dumps(label_studio_tasks(drawn, outlined)))


WITH_OUTLINES = (coco, yolo, labelme, via_1, via_2, cvat, cvat_tracks, label_studio)
WRITERS = (*WITH_OUTLINES, voc, kitti, tfcsv, retinanet, createml, mot)
