"""Masks in picture files, as people really save them."""

import io
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageFilter, ImageOps

from support.boxes import picture, text
from support.datasets import noise
from support.masks import COLOURS, SIZE, Masked, blocks, coloured, grey, pairs, paletted, save
from trainmake.cache.reading import open_table
from trainmake.pipeline.worker import Worker

IDS = blocks(0, 1, 2, 3)
VOC = [(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0)]
LABEL_MAP = "# label:color_rgb:parts:actions\r\nbackground:0,0,0::\r\ncar: old:250,50,80::\r\nsky:20,200,240::\r\nroad:120,120,120::\r\n"


def cached(work, target, name):
    work.build(target)
    result = Worker.of((graph := work.graph()).plan, 1).result(
        graph.find(f"results/{target}/meta.json")
    )
    return open_table(result).column(name)


def smoothly(image, resample=Image.Resampling.BILINEAR):
    return image.resize((60, 40), Image.Resampling.NEAREST).resize(SIZE, resample)


def test_only_0_and_255_are_two_classes_however_they_are_stored(work):
    shape = blocks(0, 1)
    strokes = Image.merge("RGBA", [grey(0 * shape)] * 3 + [grey(255 * shape)])
    white = grey(255 * shape)
    pairs(white, white.convert("1"), white.convert("RGB"), grey(65535 * shape, np.uint16), strokes)
    found = Masked(work)
    assert (found.names, found.are(*[shape] * 5)) == (["background", "object"], True)
    assert Masked(work, mask_classes=["wall", "crack"]).are(*[shape] * 5)
    assert Masked(work, mask_classes={255: "crack"}).names == ["background", "crack"]


def test_255_beside_small_ids_is_ignored_even_in_a_file_that_has_no_other(work):
    pairs(grey(blocks(0, 255)), grey(blocks(0, 1, 7)))
    found = Masked(work)
    assert (found.names, found.warnings) == (["background", "1", "7"], "")
    assert found.are(blocks(0, 255), blocks(0, 1, 2))
    assert Masked(work, mask_ignore=[]).are(blocks(0, 3), blocks(0, 1, 2))
    named = Masked(work, mask_classes={0: "sky", 1: "road"}, mask_ignore=7)
    assert (named.names, named.are(blocks(0, 255), blocks(0, 1, 255))) == (["sky", "road"], True)


def test_255_is_a_class_among_spread_levels_and_is_doubted_beside_1_alone(work):
    pairs(grey(blocks(0, 128, 255)), grey(blocks(0, 255)))
    assert Masked(work).are(blocks(0, 1, 2), blocks(0, 2))
    pairs(grey(blocks(0, 1)))
    assert "no mask has both 1 and 255" in Masked(work).warnings


def test_check_prints_each_values_share_and_draws_the_masks(work, command, as_json):
    pairs(grey(blocks(0, 1, 255)), grey(blocks(0, 1, 255)))
    Masked(work, mask_classes=["sky", "road"])
    rows = [line.split() for line in command("check").splitlines()]
    assert ["road", "11.39%", "1"] in rows
    assert ["(ignored)", "11.39%", "255"] in rows
    assert as_json("check")[1]["datasets"]["d"]["pixel_shares"]["road"] == {"train": 700 / 6144}
    drawn = np.asarray(Image.open("results/check/d-masks.png")).astype(int)
    assert np.abs(drawn[100, 60] - drawn[200, 60]).max() > 20


def test_palette_colour_and_16_bit_masks_in_one_set_give_the_same_classes(work):
    pairs(paletted(IDS), coloured(IDS), grey(IDS, np.uint16), grey(IDS))
    assert Masked(work).are(*[IDS] * 4)


def test_ids_are_never_scaled_managed_or_laid_over_a_background(work):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes()
    pairs(paletted(IDS), transparency=0)
    picture("photos/1.jpg", SIZE)
    save("masks/1.png", grey(IDS).convert("LA"), icc_profile=profile)
    picture("photos/2.jpg", SIZE)
    cv2.imwrite("data/masks/2.png", np.dstack([blocks(0, 1, 2, 1000)] * 3).astype(np.uint16))
    found = Masked(work)
    assert (found.names[4], found.are(IDS, IDS, blocks(0, 1, 2, 4))) == ("1000", True)


def test_colours_have_one_table_for_the_whole_set(work):
    pairs(coloured(blocks(0, 1)), coloured(blocks(0, 2, 3)), grey(blocks(0)))
    found = Masked(work)
    assert found.names == ["background", "#14c8f0", "#787878", "#fa3250"]
    assert found.are(blocks(0, 3), blocks(0, 1, 2), blocks(0))
    named = Masked(
        work, mask_classes={"#FA3250": "car", "20,200,240": "sky"}, mask_ignore="#787878"
    )
    assert named.names == ["background", "car", "sky"]
    assert named.are(blocks(0, 1), blocks(0, 2, 255), blocks(0))


def test_a_palette_that_an_optimiser_has_reordered_is_read_by_its_colours(work):
    pairs(paletted(blocks(0, 1), COLOURS[[0, 2]]), paletted(blocks(1, 0), COLOURS[[1, 0]]))
    assert Masked(work).are(blocks(0, 1), blocks(0, 2))
    pairs(paletted(IDS), paletted(IDS, [*VOC, (9, 9, 99)]))
    assert Masked(work).are(IDS, IDS)


@pytest.mark.parametrize("suffix", ["gif", "png"])
def test_an_adaptive_palette_that_puts_black_last_is_read_by_its_colours(work, suffix):
    pairs(*[coloured(blocks(0, 1)).quantize()] * 2, suffix=suffix)
    assert Masked(work).are(blocks(0, 1), blocks(0, 1))


@pytest.mark.parametrize("suffix", ["gif", "png"])
def test_a_palette_of_greys_gives_those_greys_however_few_a_file_has(work, suffix):
    shown = blocks(0, 128, 255), blocks(0, 128), blocks(0, 255), blocks(255), blocks(0)
    pairs(*(grey(each).convert("RGB").quantize() for each in shown), suffix=suffix)
    assert Masked(work).are(*(each // 127 for each in shown))


def test_colours_beside_ids_need_a_link_which_vocs_palette_can_be(work):
    pairs(grey(IDS), coloured(IDS, VOC))
    assert Masked(work).are(IDS, IDS)
    pairs(*[coloured(blocks(0, 2, 1), [*VOC[:1], (224, 224, 192), VOC[1]])] * 2)
    assert Masked(work).are(*[blocks(0, 1, 255)] * 2)
    pairs(grey(IDS), coloured(IDS))
    assert "1.png has the colour #14c8f0" in Masked(work).why_unusable


def test_cvats_label_map_names_colours_and_ids_and_another_colour_stops(work):
    pairs(coloured(IDS), paletted(IDS), grey(IDS))
    text("labelmap.txt", LABEL_MAP, "utf-8-sig")
    found = Masked(work)
    assert (found.names, found.are(IDS, IDS, IDS)) == (
        ["background", "car: old", "sky", "road"],
        True,
    )
    (odd := coloured(IDS)).putpixel((0, 0), (251, 50, 80))
    pairs(odd)
    assert "0.png has #fb3250, which is no class" in Masked(work).why_unusable
    text("labelmap.txt", LABEL_MAP + "tree:1;2;3::")
    assert "has the line 'tree:1;2;3::'" in Masked(work).why_unusable


def test_black_is_the_background_where_a_label_map_starts_with_a_class(work):
    pairs(coloured(blocks(0, 1, 2)))
    text("labelmap.txt", "car:250,50,80::\nsky:20,200,240::")
    found = Masked(work)
    assert (found.names, found.are(blocks(2, 0, 1))) == (["car", "sky", "background"], True)
    text("labelmap.txt", "car:250,50,80::\nbus:250,50,80::")
    assert "gives 'car' and 'bus' the same colour" in Masked(work).why_unusable


def test_label_maps_are_found_above_any_mask_and_must_agree(work):
    for split in ("train", "val"):
        noise(f"{split}/images/1.jpg")
        save(f"{split}/masks/1.png", grey(blocks(0, 1)[:, :64]))
    text("train/masks/class_names.txt", "ground\ncat\ndog")
    text("val/class_names.txt", "ground\ncat")
    assert Masked(work, path="data", masks="auto").names == ["ground", "cat", "dog"]
    text("val/class_names.txt", "ground\ndog")
    said = Masked(work, path="data", masks="auto").why_unusable
    assert "val/class_names.txt numbers the classes differently from train/masks/" in said


def test_masks_that_leave_one_class_stop(work):
    pairs(grey(blocks(0, 255)))
    said = Masked(work, mask_classes=["wall", "crack", "stain"]).why_unusable
    assert "the values 0, 255, which give fewer than two classes" in said


def test_an_id_that_has_no_name_stops_and_so_do_too_many_classes(work):
    pairs(grey(IDS))
    assert (
        "0.png has 3, which is no class" in Masked(work, mask_classes=["a", "b", "c"]).why_unusable
    )
    pairs(grey(np.arange(384).reshape(16, 24).repeat(4, 0).repeat(4, 1), np.uint16))
    assert "up to 255 classes" in Masked(work).why_unusable


@pytest.mark.parametrize("how", ["jpeg", "bilinear", "lanczos", "jpeg, then png"])
def test_a_blurred_two_valued_mask_is_cut_at_the_middle(work, how):
    (shape := blocks(0, 255))[50, 10:90] = 255
    if how.startswith("jpeg"):
        grey(shape).save(saved := io.BytesIO(), "JPEG", quality=70)
    image = (
        Image.open(saved) if "jpeg" in how else smoothly(grey(shape), Image.Resampling[how.upper()])
    )
    pairs(image, suffix="jpg" if how == "jpeg" else "png")
    found = Masked(work)
    assert found.are(np.asarray(Image.open(next(Path("data/masks").iterdir()))) > 127)
    assert (found.names, "are cut at the middle" in found.warnings) == (
        ["background", "object"],
        True,
    )


def test_a_small_soft_shape_in_a_large_mask_is_cut_at_the_middle(work):
    (shape := np.zeros((1000, 1500)))[36:58, 500:540] = 255
    picture("photos/0.jpg", (1500, 1000))
    save("masks/0.png", soft := grey(shape).filter(ImageFilter.GaussianBlur(1)))
    assert Masked(work).are(np.asarray(soft) > 127)


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("has_map", [False, True])
def test_blurred_colours_go_to_the_nearest(work, suffix, has_map):
    pairs(*[smoothly(coloured(IDS)) if suffix == "png" else coloured(IDS)] * 2, suffix=suffix)
    if has_map:
        text("labelmap.txt", LABEL_MAP)
    found = Masked(work)
    assert (len(found.names), "go to the nearest" in found.warnings) == (4, True)
    numbers = [found.masks[0][y, x] for y, x in ((60, 2), (20, 15), (30, 46), (40, 78))]
    assert numbers == [0, 1, 2, 3] if has_map else len(set(numbers)) == 4
    assert np.mean(found.masks[0] == np.array(numbers)[IDS]) > 0.9


@pytest.mark.parametrize(
    ("image", "suffix"),
    [
        (grey(blocks(0, 1)), "jpg"),
        (grey(blocks(0, 2, 255)), "jpg"),
        (smoothly(grey(blocks(0, 5, 9))), "png"),
        (smoothly(grey(blocks(0, 1, 2))), "png"),
        (grey(blocks(0, 1, 2, 3)).resize((960, 640), 0).resize((144, 96), 2), "png"),
    ],
)
def test_blurred_small_ids_stop_a_segmenter(work, image, suffix):
    pairs(image, suffix=suffix)
    assert "resize them only by nearest neighbour" in Masked(work).why_unusable


def test_thin_classes_are_kept_and_a_thin_rim_needs_exact_masks(work):
    (lines := blocks(0, 2))[50] = 1
    pairs(grey(lines))
    assert Masked(work).are(lines)
    (rim := blocks(0, 1))[6:32, 4:27] = 2
    pairs(grey(rim))
    assert "`exact_masks: true`" in Masked(work).why_unusable
    assert Masked(work, exact_masks=True).are(rim)


def test_a_mask_of_another_size_is_resized_if_it_has_the_shape_and_is_otherwise_listed(work):
    pairs(grey(IDS.repeat(3, 0).repeat(3, 1)), grey(IDS[:, :64]), grey(IDS))
    text("masks/2.png", "torn")
    found = Masked(work)
    assert found.are(IDS)
    assert "1 masks have their photo's shape at another size" in found.warnings
    assert "1.png (64x64, and not 96x64)" in found.warnings
    assert "1 masks cannot be read" in found.warnings


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_follows_its_photos_turn(work, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    save("masks/0.png", grey(IDS), exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open("data/masks/0.png")))
    picture("photos/0.jpg", SIZE, orientation)
    assert Masked(work).are(upright)
    save("masks/0.png", grey(upright))
    assert Masked(work).are(upright)
    save("masks/0.png", grey(IDS))
    assert Masked(work, drawn_on="stored").are(upright)
    found = Masked(work)
    assert found.are(upright if orientation > 4 else IDS)
    assert ("stored pixels" if orientation > 4 else "nothing shows which way up") in found.warnings


@pytest.mark.parametrize("masks", ["auto", "data"])
@pytest.mark.parametrize(
    ("photo", "mask"),
    [("images/{}.jpg", "masks/{}.png"), ("{}.jpg", "{}_mask.png"), ("{}.jpg", "{}.png")],
)
def test_masks_are_paired_and_a_photo_without_one_is_unlabelled(work, masks, photo, mask):
    for number in range(6, 10):
        noise(photo.format(number))
    for number in range(6, 9):
        save(mask.format(number), grey(np.full((12, 12), number - 6)))
    found = Masked(work, path="data", masks=masks)
    assert {name: each[0, 0] for name, each in found.by_file.items()} == {
        photo.format(number): number - 6 for number in range(6, 9)
    }
    assert (len(found.items), "1 photos have no mask" in found.warnings) == (4, True)


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{}/1.jpg", "{}/1.png"),
        ("{}/img_1.jpg", "{}/mask_1.png"),
        ("{}/1_sat.jpg", "{}/1_gtFine_ids.png"),
    ],
)
def test_namesakes_in_two_splits_keep_their_own_masks(work, photo, mask):
    for value, split in enumerate(("train", "val")):
        picture(f"photos/{photo.format(split)}", SIZE)
        save(f"masks/{mask.format(split)}", grey(blocks(value)))
    found = Masked(work)
    assert (found.counts, found.why_unusable, found.are(blocks(0), blocks(1))) == (
        (1, 1, 0),
        None,
        True,
    )


def test_two_masks_for_a_photo_stop_only_a_segmenter_and_a_wrong_folder_is_named(work):
    pairs(grey(IDS))
    save("masks/0.bmp", grey(IDS))
    assert '`masks: "../masks/{name}.bmp"`' in Masked(work).why_unusable
    assert "there are no masks in data/maks" in Masked(work, masks="data/maks").why_unusable


@pytest.mark.parametrize(
    "names",
    [("bleeds/a (1).png", "hard exudates/a (1).png"), ("a (1)_mask.png", "a (1)_mask_1.png")],
)
def test_a_photos_second_mask_is_never_dropped(work, names):
    picture("photos/a (1).jpg", SIZE)
    for name in names:
        save(f"masks/{name}", grey(IDS))
    assert all(name in Masked(work).why_unusable for name in names)


def test_a_test_folder_without_masks_does_not_take_the_place_of_val(work):
    for number in range(12):
        noise(f"train/{number}.jpg")
        noise(f"test/{number}.jpg")
        save(f"train_masks/{number}.png", grey(np.full((12, 12), number % 2)))
    found = Masked(work, path="data", masks="auto", val_fraction=0.4)
    assert (len(found.items), len(found.masks), found.why_unusable) == (12, 12, None)


def test_a_mask_whose_photo_is_gone_goes_to_no_namesake_in_another_folder(work):
    for name in ("a/1", "a/2", "b/1", "train/3"):
        picture(f"photos/{name}.jpg", SIZE)
    for name in ("a/1", "b/1", "b/2", "val/3"):
        save(f"masks/{name}.png", grey(IDS))
    found = Masked(work, splits={})
    assert (list(found.by_file), "2 masks have no photo" in found.warnings) == (
        ["a/1.jpg", "b/1.jpg"],
        True,
    )


@pytest.mark.parametrize(
    ("photo", "masks"),
    [
        ("JPEGImages/{}.jpg", ["SegmentationClass/{}.png", "SegmentationObject/{}.png"]),
        ("train/{}.jpg", ["train_masks/{}_mask.gif"]),
        ("train/{}.png", ["train_labels/{}_L.png"]),
        ("train/{}.png", ["trainannot/{}.png"]),
        ("Kvasir-SEG/images/{}.jpg", ["Kvasir-SEG/masks/{}.png"]),
        ("lgg-mri-segmentation/a/{}.tif", ["lgg-mri-segmentation/a/{}_mask.tif"]),
    ],
)
def test_well_known_downloads_need_no_setting(work, photo, masks):
    for number in range(3):
        noise(photo.format(number))
        for place, mask in enumerate(masks):
            save(mask.format(number), grey(np.full((12, 12), number + place)))
    found = Masked(work, path="data", masks="auto")
    assert (len(found.items), [each[0, 0] for each in found.masks]) == (3, [0, 1, 2])


@pytest.mark.parametrize(
    "table",
    [
        "Pixel Value, Class\n0, background\n1, cat\n2, dog\n",
        'Class;Pixel Value\rcat;1.0\r"dog";2.0\r',
    ],
)
def test_roboflows_table_names_the_ids(work, table):
    picture("train/a.jpg", SIZE)
    save("train/a_mask.png", grey(blocks(0, 2)))
    text("train/_classes.csv", table)
    found = Masked(work, path="data", masks="data")
    assert (found.names, found.are(blocks(0, 2))) == (["background", "cat", "dog"], True)


@pytest.mark.parametrize("suffix", ["gif", "bmp", "tif", "pgm"])
def test_ids_survive_formats_that_renumber_or_scale_them(work, suffix):
    pairs(grey(blocks(0, 1)), grey(blocks(0, 2)), suffix=suffix)
    if suffix == "pgm":
        Path("data/masks/1.pgm").write_bytes(b"P5 96 64 2 " + grey(blocks(0, 2)).tobytes())
    assert Masked(work, mask_classes=["grass", "cat", "dog"]).are(blocks(0, 1), blocks(0, 2))


def test_strokes_on_a_transparent_layer_keep_their_colour_and_an_empty_layer_is_background(work):
    def layer(colour, shape):
        (image := Image.new("RGBA", SIZE, colour)).putalpha(grey(255 * shape))
        return image

    pairs(layer("lime", blocks(0, 1)), layer("red", blocks(0, 1)), layer("white", blocks(0)))
    assert Masked(work).are(blocks(0, 1), blocks(0, 2), blocks(0))


def test_black_and_translucent_strokes_are_kept(work):
    pairs(coloured(blocks(0, 1), [(255, 255, 255, 0), (0, 0, 0, 255)]))
    assert Masked(work).are(blocks(0, 1))
    pairs(coloured(blocks(0, 1, 2), [(0, 0, 0, 0), (0, 255, 0, 255), (255, 0, 0, 102)]))
    assert Masked(work).are(blocks(0, 1, 2))


def test_white_is_not_ignored_where_it_is_a_colour_or_a_files_only_shape(work):
    pairs(
        coloured(blocks(0, 1, 2), [(0, 0, 0), (255, 0, 0), (255, 255, 255)]), grey(blocks(0, 255))
    )
    assert Masked(work).are(blocks(0, 1, 2), blocks(0, 2))
    pairs(grey(blocks(0, 1)), grey(blocks(0, 255)).convert("1"))
    assert Masked(work).are(blocks(0, 1), blocks(0, 1))
    pairs(grey(IDS))
    assert "1.png shows a white shape" in Masked(work).why_unusable


def test_a_thin_class_with_a_named_colour_survives(work):
    names = {"#000000": "ground", "#800000": "wall", "#ffff00": "cell"}
    (rim := blocks(0, 1))[7:31, 5:26] = 2
    pairs(coloured(rim, [(0, 0, 0), (128, 0, 0), (255, 255, 0)]))
    assert Masked(work, mask_classes=names).are(rim)
    Path("data/masks/0.png").unlink()
    (line := blocks(0))[20:23] = 1
    pairs(coloured(line, [(0, 0, 0), (255, 0, 0)]), suffix="jpg", quality=95)
    assert Masked(work, mask_classes={"#ff0000": "crack", "#000000": "wall"}).are(line)


def test_an_edited_mask_is_read_again_and_no_photo_is(work, capfd):
    pairs(grey(IDS), grey(blocks(0, 1)))
    Masked(work)
    before = work.build("masks/d/48", "images/d/pad48")
    save("masks/1.png", grey(blocks(0, 2)))
    capfd.readouterr()
    assert work.build("masks/d/48", "images/d/pad48")["files"] == before["files"]
    said = capfd.readouterr().err
    assert ("48: computed 1 rows, reused 1" in said, "pad48: computed 0 rows" in said) == (
        True,
        True,
    )
    square = cached(work, "masks/d/48", "masks")[1]
    assert np.array_equal(square[:32], blocks(0, 2)[1::2, 1::2])
    assert (square[32:] == 255).all()


def test_tiles_cover_their_photo_and_stay_in_its_split(work):
    for number in range(12):
        (whole := np.zeros((100, 150), int))[:64, 40:136] = IDS
        save(f"photos/{number}.png", coloured(np.roll(whole, 12 * number, 1), COLOURS + number))
        save(f"masks/{number}.png", grey(whole))
    found = Masked(work, tile=64, val_fraction=0.4)
    assert len(found.items) == 12 * 6
    assert len({(item["file"], item["split"]) for item in found.items}) == 12
    assert (found.counts[1] > 0, found.summary["n_duplicates"]) == (True, 0)
    masks, images = cached(work, "masks/d/64", "masks"), cached(work, "images/d/pad64", "images")
    covered = np.zeros(whole.shape, bool)
    for row, item in enumerate(found.items[:6]):
        left, top, right, bottom = item["window"]
        covered[top:bottom, left:right] = True
        assert np.array_equal(masks[row], whole[top:bottom, left:right])
        assert np.array_equal(images[row], COLOURS[masks[row]])
    assert covered.all()
