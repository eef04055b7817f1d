"""`trainmake predict`: an export, in its real runtime, with the preprocessing that it records."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trainmake import console
from trainmake.artifact import files
from trainmake.data import decode, dloc, listing, sheets
from trainmake.data.rows import Array
from trainmake.errors import UserError
from trainmake.export.formats.registry import format_of

Inputs = dict[str, Array]
_TOP = 5


def recorded(path: Path) -> dict[str, Any]:
    """The metadata inside the file, so that it works away from its work folder."""
    listing.require(str(path), "MODEL_FILE")
    if missing := format_of(path).missing_library():
        raise UserError(missing)
    try:
        about = format_of(path).read_metadata(path)
        return about | {"output": about["output"]}
    except (OSError, MemoryError):
        raise
    except Exception as fault:  # each runtime has its own
        raise UserError(
            f"{path} is not an .onnx or .pte that trainmake exported ({type(fault).__name__})."
        ) from None


def run(arguments: Namespace) -> int:
    runtime = format_of(arguments.model).runtime().load
    with console.hushed():  # ExecuTorch chatters as it loads
        about = recorded(arguments.model)
        model, _ = runtime(arguments.model, arguments.threads)
    if about["preprocessing"]["kind"] == "latent" and not arguments.inputs:
        ((name, shape),) = about["input_shapes"].items()
        codes = np.random.default_rng(arguments.seed).standard_normal(
            (max(arguments.samples, 1), *shape), np.float32
        )
        pictures = np.concatenate(
            [
                _pixels(model({name: codes[start : start + 64]}))
                for start in range(0, len(codes), 64)
            ]
        )
        sheets.save(
            path := arguments.out / f"{arguments.model.stem}-samples.png", sheets.grid(pictures, 8)
        )
        print(path)
        return 0
    if not arguments.inputs:
        raise UserError("give one or more INPUT files or folders to run it on.")
    results, taken = 0, set[str]()
    for path in _expand(
        arguments.inputs, pictures=about["preprocessing"]["kind"] in ("image", "page", "hint")
    ):
        try:
            outputs = np.concatenate(
                [model(_checked(row, about, path)) for row in _rows(path, about, arguments)]
            )
        except decode.Undecodable as fault:
            console.warn(f"{path} is skipped: {fault}")
            continue
        name = next(
            name
            for n in range(len(taken) + 1)
            if (name := f"{path.stem}{f'-{n}' if n else ''}") not in taken
        )
        taken.add(name)
        _show(path, outputs, about, arguments.out / f"{arguments.model.stem}-{name}")
        results += 1
    if not results:
        raise UserError("none of the inputs could be read.")
    return 0


def _expand(inputs: list[Path], *, pictures: bool) -> Iterator[Path]:
    wanted = decode.SUFFIXES if pictures else {".npy", ".npz", ".mat"}
    for given in inputs:
        path = listing.require(str(given), "INPUT")
        found = (path / name for name, size, *_ in listing.scan(path).files if size >= 0)
        yield from (file for file in found if file == path or file.suffix.lower() in wanted)


def _planes(pixels: Array) -> Array:
    return pixels.transpose(2, 0, 1) / np.float32(255)


def _rows(path: Path, about: dict[str, Any], arguments: Namespace) -> Iterator[Inputs]:
    how, names = about["preprocessing"], list(about["input_shapes"])
    if how["kind"] == "image":
        square = decode.Preprocessing(
            **{key: how[key] for key in ("fit", "size", "resample", "background")}
        )
        yield {names[0]: _planes(decode.prepare(path.read_bytes(), square)[0])}
    elif how["kind"] == "page":
        page = np.asarray(
            Image.fromarray(decode.read(path.read_bytes()).pixels).resize(
                (how["width"], how["height"]), Image.Resampling.BICUBIC
            )
        )
        yield {
            names[0]: (_planes(page) - np.reshape(how["mean"], (3, 1, 1)))
            / np.reshape(how["deviation"], (3, 1, 1))
        }
    elif how["kind"] == "hint":
        if arguments.state is None:
            raise UserError(
                f"this model needs --state with {about['input_shapes']['state'][0]} numbers."
            )
        yield {
            "hint": _planes(decode.read(path.read_bytes()).pixels),
            "state": np.array(arguments.state),
        }
    elif path.suffix.lower() == ".mat":
        yield from ({names[0]: row} for row in dloc.features(path, arguments.threads))
    else:
        try:
            loaded = np.load(path, mmap_mode="r")
            arrays = (
                [loaded] if isinstance(loaded, np.ndarray) else [loaded[name] for name in names]
            )
        except (ValueError, KeyError, EOFError):
            arrays = []
        if len(arrays) != len(names):
            raise UserError(
                f"{path}: this model takes arrays ({', '.join(names)}) from a .npy, .npz or .mat file. {how.get('protocol', '')}"
            )
        arrays = [
            array[None] if array.ndim == len(about["input_shapes"][name]) else array
            for name, array in zip(names, arrays, strict=True)
        ]
        yield from (dict(zip(names, row, strict=True)) for row in zip(*arrays, strict=True))


def _checked(row: Inputs, about: dict[str, Any], path: Path) -> Inputs:
    for name, shape in about["input_shapes"].items():
        if list(row[name].shape) != shape:
            raise UserError(
                f"{path}: the model's {name} has shape {tuple(shape)}, and this one {row[name].shape}."
            )
    return {name: np.ascontiguousarray(values[None], np.float32) for name, values in row.items()}


def _pixels(images: Array) -> Array:
    return np.rint(images.clip(0, 1) * 255).astype(np.uint8).transpose(0, 2, 3, 1)


def _show(path: Path, outputs: Array, about: dict[str, Any], stem: Path) -> None:
    from scipy.special import expit, softmax

    for number, output in enumerate(outputs):
        label = f"{path}:{number}" if len(outputs) > 1 else str(path)
        if "classes" in about:
            chances = expit(output) if about["activation"] == "sigmoid" else softmax(output)
            likely = [
                place
                for rank, place in enumerate(np.argsort(-chances))
                if rank < _TOP or chances[place] >= 0.5
            ]
            print(
                console.printable(label),
                *(
                    f"{console.printable(about['classes'][place])} {chances[place]:.3f}"
                    for place in likely
                ),
                sep="\t",
            )
        elif "metres_per_pixel" in about:
            y, x = (
                np.array(np.unravel_index(output.argmax(), output.shape)[1:])
                * about["metres_per_pixel"]
            )
            print(console.printable(label), f"x {x:.2f} m", f"y {y:.2f} m", sep="\t")
    if "classes" in about:
        return
    if about["output"] in ("frame", "rendered_image"):
        sheets.save(
            saved := Path(f"{stem}.png"),
            _pixels(outputs)[0] if len(outputs) == 1 else sheets.grid(_pixels(outputs), 8),
        )
    else:
        with (
            files.replacing(saved := Path(f"{stem}.npy")) as temporary,
            temporary.open("wb") as file,
        ):
            np.save(file, outputs)
    print(console.printable(f"{path} -> {saved}"))
