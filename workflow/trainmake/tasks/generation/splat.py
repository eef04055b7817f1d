"""`trainmake predict` for a splat: draw samples, decode codes, or encode and reconstruct photos."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from trainmake import console
from trainmake.artifact import files
from trainmake.artifact.meta import Meta
from trainmake.decoders import imagefile
from trainmake.decoders.picture import Undecodable
from trainmake.drawing import sheets
from trainmake.errors import UserError
from trainmake.export.formats.onnx import EncoderOnnx, Onnx
from trainmake.export.formats.registry import format_of
from trainmake.export.loading import Exported, load
from trainmake.export.pictures import from_planes
from trainmake.tables.rows import Array
from trainmake.tasks.predictor import Predictor

_BATCH = 16
_SHOWN = 64
"""The most photos on the sheet of reconstructions."""
_STOPS = 12
"""The most photos that the walk through latent space visits."""
_FRAMES = 24
"""The walk's frames from one photo to the next."""
_CODE_FILES = (".npy", ".npz")


class SplatPredictor(Predictor):
    """Runs a splat's encoder or decoder. For photos, it looks for the other half in the same folder."""

    @property
    def _is_encoder(self) -> bool:
        return self.about["output"] == "z_latent"

    def suffixes(self) -> frozenset[str]:
        return frozenset([*imagefile.SUFFIXES, *([] if self._is_encoder else _CODE_FILES)])

    def predict(self) -> None:
        paths = list(self.files())
        codes = [path for path in paths if path.suffix.lower() in _CODE_FILES]
        if codes and not self._is_encoder:
            self.predict_each(codes)
        elif paths:
            self._from_photos(paths)
        elif self.request.inputs or self._is_encoder:
            raise UserError("give one or more INPUT photos, or folders of them, to run it on.")
        else:
            random = np.random.default_rng(self.request.seed)
            shape = (max(self.request.samples, 1), *self.about["input_shapes"]["z_latent"])
            self._save(
                "samples", sheets.grid(_draw(self.exported, random.standard_normal(shape)), 8)
            )

    def _beside(self, ending: str) -> Path:
        ours = self.exported.path
        return ours.with_name(f"{ours.name.removesuffix(f'.{format_of(ours).name}')}.{ending}")

    def _other_half(self, ending: str) -> Predictor | None:
        ours = self.exported.path
        if not (path := self._beside(ending)).is_file():
            return None
        metas = (Meta.read(each.with_name(f"{each.name}.meta.json")) for each in (ours, path))
        models = (meta.inputs["model"] for meta in metas if meta and "model" in meta.inputs)
        if len({tuple(model.files.values()) for model in models}) > 1:
            raise UserError(
                f"{ours} and {path} come from different weights. Run `snakemake {ours} {path}`."
            )
        return Predictor(load(path, self.request.threads), self.request)

    def _from_photos(self, paths: list[Path]) -> None:
        other = self._other_half(Onnx.name if self._is_encoder else EncoderOnnx.name)
        encoder, decoder = (self, other) if self._is_encoder else (other, self)
        if encoder is None:
            raise UserError(
                f"photos need the model's encoder beside its decoder. Build it with `snakemake {self._beside(EncoderOnnx.name)}`."
            )
        read, rows = [], []
        for path in paths:
            try:
                (row,) = encoder.rows(path)
            except Undecodable as fault:
                self.skip(path, fault)
                continue
            read.append(path)
            rows.append(encoder.answer(row, path).outputs["z_latent"])
        if not read:
            raise UserError("none of the inputs could be read.")
        np.save(saved := io.BytesIO(), codes := np.stack(rows))
        self._write("codes.npy", saved.getvalue())
        self._write(
            "photos.txt", "".join(f"{console.printable(str(path))}\n" for path in read).encode()
        )
        if decoder is None:
            return
        drawn = _draw(decoder.exported, codes[:_SHOWN])
        how = imagefile.Preprocessing(
            fit="crop", size=drawn.shape[1], background=encoder.preprocessing["background"]
        )
        photos = np.stack([imagefile.prepare(path.read_bytes(), how)[0] for path in read[:_SHOWN]])
        self._save("reconstructions", sheets.compare(photos, drawn, columns=8))
        if len(codes) > 1:
            self._walk(decoder.exported, codes[:_STOPS])

    def _walk(self, decoder: Exported, stops: Array) -> None:
        """Save a sheet and a looping GIF that interpolate between the codes. The GIF slows at each code."""
        legs = list(zip(stops, np.roll(stops, -1, axis=0), strict=True))

        def along(shares: Array, count: int) -> Array:
            steps = [start + shares[:, None] * (end - start) for start, end in legs[:count]]
            return _draw(decoder, np.concatenate(steps))

        self._save("walk", sheets.grid(along(np.linspace(0, 1, 8), len(legs) - 1), 8))
        eased = (1 - np.cos(np.linspace(0, np.pi, _FRAMES, endpoint=False))) / 2
        first, *rest = map(Image.fromarray, along(eased, len(legs)))
        first.save(
            film := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=60, loop=0
        )
        self._write("walk.gif", film.getvalue())

    def _save(self, name: str, picture: Array) -> None:
        sheets.save(path := self.destination(f"{name}.png"), picture)
        self._announce(path)

    def _write(self, name: str, data: bytes) -> None:
        files.write(path := self.destination(name), data)
        self._announce(path)

    def _announce(self, path: Path) -> None:
        print(console.printable(str(path)))
        self.outcome.written.append(str(path))


def _draw(decoder: Exported, codes: Array) -> Array:
    """Decode (N,128) codes to (N,S,S,3) uint8 pictures."""
    parts = (codes[start : start + _BATCH] for start in range(0, len(codes), _BATCH))
    drawn = (decoder.run({"z_latent": part.astype(np.float32)}) for part in parts)
    return np.concatenate([from_planes(each["rendered_image"]) for each in drawn])
