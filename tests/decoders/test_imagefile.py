import io
import re
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from support.work import photo
from trainmake.datasets.photos.demo import landscape
from trainmake.decoders import area, imagefile
from trainmake.decoders.picture import Undecodable

SCENE = landscape(np.random.default_rng(0), "sunset", 64, 48)
HOW = imagefile.Preprocessing(fit="crop", size=16)
UNDO = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # the transpose that each orientation reverses


def encoded(image, kind="PNG", **options):
    image.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def pixels(data, how=HOW):
    return imagefile.prepare(data, how)[0].astype(int)


def gap(a, b):
    return np.abs(a - b).max()


def turned(image, orientation, kind, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(
        image.transpose(UNDO[orientation]) if orientation > 1 else image,
        kind,
        exif=exif.tobytes(),
        **options,
    )


def test_the_centre_square_is_area_averaged_as_opencv_does():
    assert (
        gap(
            pixels(encoded(SCENE)),
            cv2.resize(np.asarray(SCENE)[:, 8:56], (16, 16), interpolation=cv2.INTER_AREA),
        )
        == 0
    )


@pytest.mark.parametrize("kind", ["JPEG", "BMP", "WEBP", "GIF", "TIFF", "AVIF", "HEIF", "MPO"])
def test_each_format_is_read_by_its_content(kind):
    assert np.abs(pixels(encoded(SCENE, kind)) - pixels(encoded(SCENE))).mean() < 4


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize(
    ("kind", "levels"),
    [("PNG", 0), ("TIFF", 0), ("WEBP", 0), ("JPEG", 3), ("AVIF", 3), ("HEIF", 3)],
)
def test_a_picture_is_turned_upright_once(kind, levels, orientation):
    grey, options = (
        SCENE.convert("L").crop((0, 0, 63, 48)).convert("RGB"),
        {} if kind == "TIFF" else {"quality": 100, "lossless": True},
    )
    assert gap(pixels(turned(grey, orientation, kind, **options)), pixels(encoded(grey))) <= levels


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_decoded_at_reduced_scale_matches_the_full_decode(orientation):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 41, 3), np.uint8))
    data = turned(
        noise.resize((1625, 1201), Image.Resampling.BICUBIC), orientation, "JPEG", quality=95
    )
    how = imagefile.Preprocessing(fit="crop", size=48)
    assert imagefile.read(data, at_least=3 * 48).scale == 8
    whole = pixels(encoded(ImageOps.exif_transpose(Image.open(io.BytesIO(data))), "BMP"), how)
    assert 10 * np.log10(255**2 / np.mean((pixels(data, how) - whole) ** 2)) >= 38


@pytest.mark.parametrize("scale", [1, 2, 4, 8])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
def test_an_upright_jpeg_and_a_turned_one_are_reduced_to_the_same_pixels(scale, options):
    image, mirrored = SCENE.resize((333, 250)), Image.Exif()
    mirrored[0x0112] = 2
    plain, other = (
        imagefile.read(encoded(image, "JPEG", **options, **tags), at_least=250 // scale)
        for tags in ({}, {"exif": mirrored})
    )
    assert plain.scale == other.scale == scale
    assert gap(plain.pixels.astype(int), other.pixels[:, ::-1]) <= 1


@given(st.integers(0, 7), st.integers(0, 7), st.integers(100, 200), st.integers(3, 12))
def test_a_fractional_box_is_averaged_as_the_enlarged_picture_is(left, top, side, size):
    small = np.random.default_rng(side).integers(0, 256, (26, 27, 3), np.uint8)
    enlarged = small.repeat(8, 0).repeat(8, 1)[top : top + side, left : left + side]
    expected = cv2.resize(enlarged, (size, size), interpolation=cv2.INTER_AREA)
    box = tuple(edge / 8 for edge in (left, top, left + side, top + side))
    assert gap(area.average(small, box, size).astype(int), expected) <= 1


@pytest.mark.parametrize(
    ("mode", "levels"), [("L", 0), ("1", 0), ("P", 0), ("CMYK", 1), ("LAB", 4)]
)
def test_colour_modes_become_srgb(mode, levels):
    image = SCENE.convert(mode)
    assert (
        gap(
            pixels(encoded(image, "TIFF")),
            pixels(encoded(SCENE if levels else image.convert("RGB"))),
        )
        <= levels
    )


def test_an_embedded_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # The same primaries with red and blue exchanged, under another name.
    swapped = (
        srgb.replace(b"rXYZ", b"temp")
        .replace(b"bXYZ", b"rXYZ")
        .replace(b"temp", b"bXYZ")
        .replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    )
    assert gap(pixels(encoded(SCENE, icc_profile=swapped)), pixels(encoded(SCENE))[..., ::-1]) <= 2
    assert gap(pixels(encoded(SCENE, icc_profile=b"damaged")), pixels(encoded(SCENE))) == 0


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_sixteen_bits_agree_with_eight_and_so_do_twelve_at_their_levels(mode, suffix):
    samples = np.asarray(SCENE.convert(mode)).astype(np.uint16)
    full, low = (
        cv2.imencode(suffix, (samples[..., ::-1] if mode == "RGB" else samples) * factor)[
            1
        ].tobytes()
        for factor in (257, 16)
    )
    assert gap(pixels(full), pixels(encoded(SCENE.convert(mode)))) <= 2
    assert (
        gap(
            imagefile.read(low, levels=[0, 4080]).pixels,
            np.asarray(SCENE.convert(mode).convert("RGB")),
        )
        == 0
    )


@pytest.mark.parametrize("span", [1, 255, 65535])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_floats_are_scaled(mode, span):
    samples = np.asarray(SCENE.convert(mode), np.float32) / 255 * span
    data = cv2.imencode(
        ".tif", samples[..., ::-1] if mode == "RGB" else samples, [cv2.IMWRITE_TIFF_COMPRESSION, 1]
    )[1].tobytes()
    assert gap(pixels(data), pixels(encoded(SCENE.convert(mode)))) <= 1


@pytest.mark.parametrize(
    "data",
    [
        encoded(Image.new("RGBA", (4, 4), (9, 9, 9, 0))),
        encoded(Image.new("LA", (4, 4), (9, 0))),
        encoded(Image.new("P", (4, 4), 0), "GIF", transparency=0),
        encoded(Image.new("RGB", (4, 4), (1, 2, 3)), transparency=(1, 2, 3)),
        encoded(Image.new("L", (4, 4), 7), transparency=7),
        encoded(Image.new("I;16", (4, 4), 700), transparency=700),
    ],
    ids=["RGBA", "LA", "palette", "colour key", "grey key", "16-bit key"],
)
def test_transparency_is_laid_over_the_background(data):
    assert (pixels(data) == 255).all()
    assert (
        pixels(data, imagefile.Preprocessing(fit="crop", size=2, background="#102030"))
        == (16, 32, 48)
    ).all()


@pytest.mark.parametrize("kind", ["GIF", "TIFF", "WEBP", "PNG"])
def test_the_first_frame_is_taken(kind):
    first, second = Image.new("RGB", (16, 16), "red"), Image.new("RGB", (16, 16), "blue")
    assert (
        gap(
            pixels(encoded(first, kind, save_all=True, append_images=[second])),
            np.array([255, 0, 0]),
        )
        <= 2
    )


def test_a_huge_image_is_refused_from_its_header():
    data = encoded(SCENE)
    header = b"IHDR" + struct.pack(">II", 50_000, 50_000) + data[24:29]
    with pytest.raises(Undecodable, match="50000x50000 is more than max_pixels"):
        pixels(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


SAMPLES = [
    encoded(SCENE, kind) for kind in ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "HEIF")
] + [encoded(SCENE.resize((260, 200)), "JPEG", progressive=scans) for scans in (False, True)]


@settings(max_examples=250)
@example(4, 0.0005, b"", True)  # a TIFF cut inside its header
@given(st.sampled_from(range(len(SAMPLES))), st.floats(0, 1), st.binary(max_size=6), st.booleans())
def test_a_damaged_image_is_skipped_or_read_and_a_truncated_one_never_differs(
    sample, share, junk, truncate
):
    data, how = SAMPLES[sample], imagefile.Preprocessing(fit="crop", size=16, max_pixels=10**6)
    at = int(share * len(data))
    try:
        found = pixels(data[:at] if truncate else data[:at] + junk + data[at + len(junk) :], how)
    except Undecodable:
        return
    assert found.shape == (16, 16, 3)
    assert not truncate or gap(found, pixels(data)) == 0


def test_a_progressive_jpeg_without_its_last_scans_is_skipped():
    data = SAMPLES[-1]
    assert gap(pixels(data[:-2]), pixels(data)) == 0
    for scan in list(re.finditer(b"\xff\xda", data))[1:]:
        with pytest.raises(Undecodable):
            pixels(data[: scan.start()])


def test_every_public_test_image_is_read(shared):
    paths = [
        path
        for folder in ("exif", "heic", "pillow", "pngsuite")
        for path in (shared / "data/formats" / folder).iterdir()
    ]
    assert len(paths) > 70
    assert {pixels(path.read_bytes()).shape for path in paths} == {(16, 16, 3)}
    upright = [pixels(path.read_bytes()) for path in sorted(shared.glob("data/formats/exif/*"))]
    # Each has its own number printed in the middle.
    assert max(np.median(np.abs(each - upright[0])) for each in upright) <= 1
    hopper, lab = (
        pixels((shared / "data/formats/pillow" / name).read_bytes())
        for name in ("hopper.bmp", "hopper.Lab.tif")
    )
    assert np.abs(hopper - lab).mean() < 6


def test_floats_that_overshoot_their_range_do_not_turn_black():
    ramp = np.linspace(-0.01, 1.01, 256, dtype=np.float32).reshape(16, 16)
    assert pixels(encoded(Image.fromarray(ramp), "TIFF"))[..., 0].ravel().tolist() == list(
        range(256)
    )


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}])
def test_a_jpeg_without_its_end_marker_is_read_only_if_every_pixel_is_there(options):
    whole = encoded(SCENE, "JPEG", **options)
    for trailer in (b"", b"\0\0\0\x18ftypmp42\xff\x11" + bytes(range(256))):
        assert gap(pixels(whole[:-2] + trailer), pixels(whole)) == 0
    for end in range(whole.rindex(b"\xff\xda") + 14, len(whole) - 12):
        with pytest.raises(Undecodable):
            pixels(whole[:end])


def test_a_picture_that_ends_up_flat_is_noted():
    ramp = np.tile(np.linspace(0, 1, 64, dtype=np.float32), (64, 1))
    stray = np.where(np.eye(64) * ramp == 1, -9999, ramp).astype(np.float32)
    clear = SCENE.convert("RGBA")
    clear.putalpha(0)
    for image, notes in [
        (Image.fromarray(ramp), ()),
        (Image.fromarray(stray), ("flat",)),
        (Image.fromarray(ramp / 1000), ("flat",)),
        (clear, ("flat",)),
    ]:
        assert imagefile.prepare(encoded(image, "TIFF"), HOW)[1] == notes
    declared = encoded(Image.fromarray(stray), "TIFF", tiffinfo={42113: "-9999"})
    assert gap(pixels(declared)[:-1], pixels(encoded(Image.fromarray(ramp), "TIFF"))[:-1]) == 0


@pytest.mark.parametrize("size", [96, 80, 200])
def test_a_small_photo_is_resized_nearly_as_by_averaging_areas(tmp_path, size):
    path = photo(tmp_path / "a.png", size=(178, 218))
    found, _ = imagefile.prepare(path.read_bytes(), imagefile.Preprocessing(fit="crop", size=size))
    square = np.asarray(Image.open(path))[20:198]
    wanted = cv2.resize(square, (size, size), interpolation=cv2.INTER_AREA)
    assert np.square(wanted - found.astype(float)).mean() < 255**2 / 10**4.8
