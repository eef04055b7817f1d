"""`trainmake predict --track`: a drawn video, the tracks in MOT's form, and totals. Nothing is kept of a frame."""

import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import TextIO

from trainmake import console
from trainmake.answers import Tracked
from trainmake.artifact import files
from trainmake.datasets.names import natural_order
from trainmake.decoders import video
from trainmake.decoders.picture import Picture, Undecodable
from trainmake.drawing import boxes, clips
from trainmake.drawing.fonts import drawable
from trainmake.errors import UserError
from trainmake.tables.rows import Array
from trainmake.tasks.detection.predictor import BoxPredictor
from trainmake.tasks.detection.tracking import USUAL_RATE, Tracker
from trainmake.tasks.writer import Writer
from trainmake.userfiles import listing


class TrackWriter(Writer[BoxPredictor]):
    options = ("track", "line")

    def input_files(self) -> Iterator[Path]:
        """Yield each video, and each folder of photos, which are one camera's frames."""
        for given in self.request.inputs:
            path = listing.require(str(given), "INPUT")
            if path.is_file() and path.suffix.lower() not in video.SUFFIXES:
                raise UserError(
                    f"--track needs a video or a folder of frames, and {path} is neither."
                )
            found = [path / name for name, size, *_ in listing.scan(path).files if size >= 0]
            yield from (each for each in found if each.suffix.lower() in video.SUFFIXES)
            yield from dict.fromkeys(f.parent for f in found if f.suffix.lower() in self.suffixes())

    def _stills(self, folder: Path) -> Iterator[Picture | None]:
        for name in sorted((each.name for each in folder.iterdir()), key=natural_order):
            if Path(name).suffix.lower() in self.suffixes() and not name.startswith("."):
                try:
                    yield self.predictor.decode(folder / name)
                except Undecodable:
                    yield None

    def write_one(self, path: Path, stem: Path) -> None:
        pictures = self._stills(path) if path.is_dir() else video.frames(path)
        numbered = self._undamaged(path, pictures)
        first = next(numbered, None)
        if first is None:
            raise Undecodable("it has no frames")
        rate = Fraction(USUAL_RATE) if path.is_dir() else video.frame_rate(path)
        tracker = Tracker(self.predictor, float(rate), self.request.line or ())
        _require_inside(tracker, first[1], path)
        tracks, drawn = Path(f"{stem}.tracks.txt"), Path(f"{stem}.mp4")
        with (
            files.replacing(tracks) as partial,
            partial.open("w") as table,
            console.working(f"{path}: still tracking"),
        ):
            frames = itertools.chain([first], numbered)
            clips.save(drawn, (self._follow(tracker, path, *each, table) for each in frames), rate)
        self.log.written += [str(tracks), str(drawn)]
        self._show_totals(path, tracker)
        console.say(f"the tracks are in {tracks}, and drawn in {drawn}")

    def _undamaged(
        self, path: Path, pictures: Iterable[Picture | None]
    ) -> Iterator[tuple[int, Picture]]:
        for number, picture in enumerate(pictures):
            if picture is None:
                self.skip(f"{path}:{number}", Undecodable("the frame is damaged"))
            else:
                yield number, picture

    def _follow(
        self, tracker: Tracker, path: Path, number: int, picture: Picture, table: TextIO
    ) -> Array:
        """Add a frame's rows to the table, and return the frame with its ids and the lines drawn."""
        answer = tracker.answer(self.predictor.from_picture(picture), f"{path}:{number}")
        for box in answer.boxes:
            sides = f"{box.right - box.left:.1f},{box.bottom - box.top:.1f}"
            table.write(
                f"{number + 1},{box.id},{box.left},{box.top},{sides},{box.score},-1,-1,-1\n"
            )
        return self._drawn(picture, answer, tracker)

    def _drawn(self, picture: Picture, answer: Tracked, tracker: Tracker) -> Array:
        longest, classes = max(picture.width, picture.height), list(self.predictor.classes)
        marks = (
            boxes.Mark(
                [each / longest for each in (box.left, box.top, box.right, box.bottom)],
                boxes.class_colour(box.id),
                f"{drawable(box.label, classes.index(box.label))} " * (len(classes) > 1)
                + str(box.id),
            )
            for box in answer.boxes
        )
        pixels = boxes.drawn(picture.pixels, marks)
        for counter in tracker.counters:
            text = "{forward} forward, {back} back".format(**counter.totals())
            pixels = boxes.with_line(pixels, [each / longest for each in counter.line], text)
        return pixels

    def _show_totals(self, path: Path, tracker: Tracker) -> None:
        print(console.printable(f"{path}: {tracker.objects} objects were followed"))
        lines = []
        for counter in tracker.counters:
            names = sorted({*counter.forward, *counter.back})
            by_class = {n: {"forward": counter.forward[n], "back": counter.back[n]} for n in names}
            lines.append({"line": list(counter.line), **counter.totals(), "classes": by_class})
            ways = "{forward} forward, {back} back".format
            each = "; ".join(f"{name}: {ways(**counts)}" for name, counts in by_class.items())
            place = ",".join(f"{n:g}" for n in counter.line)
            print(
                console.printable(
                    f"line {place}: {ways(**counter.totals())}" + f" ({each})" * (len(names) > 1)
                )
            )
        counted = {"crossings": tracker.crossings(), "lines": lines} if lines else {}
        self.log.results.append({"file": str(path), "objects": tracker.objects, **counted})
        if lines:
            clips_ = [each["crossings"] for each in self.log.results]
            self.log.totals["crossings"] = {way: sum(c[way] for c in clips_) for way in clips_[0]}


def _require_inside(tracker: Tracker, picture: Picture, path: Path) -> None:
    for x1, y1, x2, y2 in (counter.line for counter in tracker.counters):
        is_outside = (
            min(x1, x2) > picture.width
            or min(y1, y2) > picture.height
            or min(max(x1, x2), max(y1, y2)) < 0
        )
        if is_outside or max(x1, y1, x2, y2) <= 1:
            raise UserError(
                f"--line {x1:g},{y1:g},{x2:g},{y2:g} needs pixels inside {path}, whose frames are {picture.width}x{picture.height}."
            )
