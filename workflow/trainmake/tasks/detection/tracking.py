"""Following a detector's boxes from frame to frame, with supervision's ByteTrack (Zhang et al., 2022)."""

import math
import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from trainmake.answers import Tracked, TrackedBox
from trainmake.errors import UserError
from trainmake.tables.boxes import CLASS, CORNERS, SCORE
from trainmake.tasks.detection import matching
from trainmake.tasks.detection.crossings import LineCounter
from trainmake.tasks.detection.predictor import BoxPredictor
from trainmake.tasks.inspection.scores import answer_fields
from trainmake.tasks.predictor import Example

USUAL_RATE = 25
_LOST_SECONDS = 2
"""A thing keeps its id if it is hidden for less than this."""
_NEW_TRACK = 0.5
"""The tracker starts a track from this score, so the file's threshold is mapped to it. Lower scores only continue one."""


class Tracker:
    """Answers the frames of one camera, in their order."""

    def __init__(
        self, predictor: BoxPredictor, frame_rate: float, lines: Iterable[Sequence[float]]
    ) -> None:
        try:
            import supervision
        except ImportError:
            raise UserError(
                "tracking needs the `track` extra. In trainmake's checkout, run: pip install '.[track]'"
            ) from None
        if not 0 < frame_rate < math.inf:
            raise UserError(f"`frame_rate` needs a number above 0, and is {frame_rate}.")
        self._predictor, self._detections = predictor, supervision.Detections
        patience = math.ceil(_LOST_SECONDS * frame_rate)
        with warnings.catch_warnings(action="ignore"):  # of its move to another package
            self._tracks = supervision.ByteTrack(_NEW_TRACK - 0.1, lost_track_buffer=patience)
        self.counters = [LineCounter(line, patience) for line in lines]
        self.objects = 0
        """How many ids have been given."""

    def answer(self, example: Example, origin: object) -> Tracked:
        predictor = self._predictor
        answer = predictor.answer(example, origin)
        rows = matching.found_in(predictor.for_scoring(answer, example), 0)
        tracked = self._tracks.update_with_detections(
            self._detections(
                xyxy=rows[:, CORNERS] * predictor.longest_side(example),
                confidence=np.interp(
                    rows[:, SCORE], [0, predictor.threshold, 1], [0, _NEW_TRACK, 1]
                ),
                class_id=rows[:, CLASS].astype(int),
                data={"row": np.arange(len(rows))},
            )
        )
        pairs = zip(tracked.data.get("row", ()), tracked.tracker_id.tolist(), strict=True)
        boxes = [
            TrackedBox(id=id_, **vars(predictor.box(rows[row], example))) for row, id_ in pairs
        ]
        self.objects = max([self.objects, *(box.id for box in boxes)])
        for counter in self.counters:
            counter.update(boxes)
        decided = answer_fields(answer.outputs)
        return Tracked(outputs=answer.outputs, boxes=boxes, crossings=self.crossings(), **decided)

    def crossings(self) -> dict[str, int]:
        """Return the crossings so far, of all the lines together."""
        return {
            way: sum(each.totals()[way] for each in self.counters) for way in ("forward", "back")
        }
