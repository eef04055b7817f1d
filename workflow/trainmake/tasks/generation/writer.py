"""`trainmake predict` for a generator. A splat draws samples, decodes codes, or reconstructs photos."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image

from trainmake import console
from trainmake.answers import Answer, Drawn
from trainmake.artifact import files
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Undecodable
from trainmake.drawing import sheets
from trainmake.errors import UserError
from trainmake.export.companions import beside, companion
from trainmake.export.formats.onnx import EncoderOnnx, Onnx, SamplerOnnx
from trainmake.export.formats.registry import format_of
from trainmake.export.loading import load
from trainmake.export.pictures import from_planes
from trainmake.tables.rows import Array
from trainmake.tasks.predictor import ARRAY_SUFFIXES, Predictor, RuntimeFailure
from trainmake.tasks.writer import Writer

_BATCH = 16
_SHOWN = 64
"""The most photos on the sheet of reconstructions."""
_STOPS = 12
"""The most photos that the walk through latent space visits."""
_FRAMES = 24
"""The walk's frames from one photo to the next."""
_SAMPLES = 64


class PictureWriter(Writer):
    """Saves the pictures that a file's rows give, as one image."""

    def save(self, answers: Sequence[Answer], stem: Path) -> Path:
        drawn = [cast(Drawn, each).picture for each in answers]
        saved = Path(f"{stem}.png")
        sheets.save(saved, drawn[0] if len(drawn) == 1 else sheets.grid(np.stack(drawn), 8))
        return saved


class SplatWriter(PictureWriter):
    """Runs a splat's encoder, decoder or sampler, and looks for the others that it needs in the same folder."""

    options = ("samples", "seed")

    @property
    def _is_encoder(self) -> bool:
        return self.predictor.takes_pictures

    def suffixes(self) -> frozenset[str]:
        return frozenset([*imagefile.SUFFIXES, *([] if self._is_encoder else ARRAY_SUFFIXES)])

    def run(self) -> None:
        paths = list(self.input_files())
        codes = [path for path in paths if path.suffix.lower() in ARRAY_SUFFIXES]
        if codes and not self._is_encoder:
            self.write_each(codes)
        elif paths:
            self._from_photos(paths)
        elif self.request.inputs or self._is_encoder:
            raise UserError("give one or more INPUT photos, or folders of them, to run it on.")
        else:
            self._samples()

    def _part(self, kind: type[Onnx]) -> Predictor | None:
        if format_of(self.model_path).part == kind.part:
            return self.predictor
        path = companion(self.model_path, kind.name)
        return Predictor(load(path, self.predictor.exported.threads)) if path else None

    def _lacking(self, need: str, kind: type[Onnx]) -> UserError:
        path = beside(self.model_path, kind.name)
        return UserError(f"{need} beside this file. Build it with `snakemake {path}`.")

    def _samples(self) -> None:
        decoder, sampler = self._part(Onnx), self._part(SamplerOnnx)
        if decoder is None:
            raise self._lacking("samples need the model's decoder", Onnx)
        count = _SAMPLES if self.request.samples is None else max(self.request.samples, 1)
        (shape,) = (sampler or decoder).about["input_shapes"].values()
        noise = np.random.default_rng(self.request.seed or 0).standard_normal((count, *shape))
        if sampler:
            noise = sampler.run({"noise": noise.astype(np.float32)}, "the noise")["z_latent"]
        self._save("samples", sheets.grid(_draw(decoder, noise), 8))

    def _from_photos(self, paths: list[Path]) -> None:
        encoder, decoder = self._part(EncoderOnnx), self._part(Onnx)
        if encoder is None:
            raise self._lacking("photos need the model's encoder", EncoderOnnx)
        read, rows = [], []
        for path in paths:
            try:
                (example,) = encoder.from_file(path)
                rows.append(encoder.answer(example, path).outputs["z_latent"])
            except (Undecodable, RuntimeFailure) as fault:
                self.skip(path, fault)
            else:
                read.append(path)
        if not read:
            raise self.nothing_answered()
        codes, saved = np.stack(rows), io.BytesIO()
        np.save(saved, codes)
        self._write("codes.npy", saved.getvalue())
        self._write(
            "photos.txt", "".join(f"{console.printable(str(path))}\n" for path in read).encode()
        )
        if decoder is None:
            return
        drawn = _draw(decoder, codes[:_SHOWN])
        how = imagefile.Preprocessing(
            fit="crop", size=drawn.shape[1], background=encoder.preprocessing["background"]
        )
        photos = np.stack(
            [imagefile.square(encoder.decode(path), how)[0] for path in read[:_SHOWN]]
        )
        self._save("reconstructions", sheets.compare(photos, drawn, columns=8))
        if len(codes) > 1:
            self._walk(decoder, codes[:_STOPS])

    def _walk(self, decoder: Predictor, stops: Array) -> None:
        """Save a sheet and a looping GIF that interpolate between the codes. The GIF slows at each code."""
        legs = list(zip(stops, np.roll(stops, -1, axis=0), strict=True))

        def along(shares: Array, count: int) -> Array:
            steps = [start + shares[:, None] * (end - start) for start, end in legs[:count]]
            return _draw(decoder, np.concatenate(steps))

        self._save("walk", sheets.grid(along(np.linspace(0, 1, 8), len(legs) - 1), 8))
        eased = (1 - np.cos(np.linspace(0, np.pi, _FRAMES, endpoint=False))) / 2
        first, *rest = map(Image.fromarray, along(eased, len(legs)))
        film = io.BytesIO()
        first.save(film, "GIF", save_all=True, append_images=rest, duration=60, loop=0)
        self._write("walk.gif", film.getvalue())

    def _save(self, name: str, picture: Array) -> None:
        path = self.destination(f"{name}.png")
        sheets.save(path, picture)
        self._announce(path)

    def _write(self, name: str, data: bytes) -> None:
        path = self.destination(name)
        files.write(path, data)
        self._announce(path)

    def _announce(self, path: Path) -> None:
        print(console.printable(str(path)))
        self.log.written.append(str(path))


def _draw(decoder: Predictor, codes: Array) -> Array:
    """Decode (N,128) codes to (N,S,S,3) uint8 pictures."""
    parts = (codes[start : start + _BATCH] for start in range(0, len(codes), _BATCH))
    drawn = (decoder.run({"z_latent": part.astype(np.float32)}, "the codes") for part in parts)
    return np.concatenate([from_planes(each["rendered_image"]) for each in drawn])
