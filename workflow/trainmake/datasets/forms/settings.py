from typing import Literal

from pydantic import NonNegativeInt

from trainmake.datasets.patterns import Places
from trainmake.settings import Settings, UserPath

BoxFormat = Literal["xyxy", "xywh", "cxcywh"]


class BoxSettings(Settings):
    annotations: Places | None = None
    """The [annotation files](annotations.md), as paths or [patterns](inputs.md#patterns) relative to `path`. Where two files have one photo, the later counts."""
    corrections: UserPath = "corrections"
    """The folder, relative to `path`, for [what comes back from a labelling tool](labelling.md). Its files count after all other labels, in the order of their names."""
    unannotated: Literal["auto", "empty", "unlabelled"] = "auto"
    """Whether a photo without annotations or a mask [shows nothing](annotations.md#photos-without-annotations), or is not labelled yet. `auto` follows the form, and stops where the labelling looks unfinished."""
    unlabelled: UserPath | None = None
    """A folder inside `path` whose photos have no boxes or outlines yet. Only a model with a `teacher` learns from them."""
    box_classes: UserPath | list[str] | None = None
    """The names of the classes that YOLO and MOT give as numbers, in order, or the file that lists them."""
    class_attribute: str | None = None
    """The attribute of VIA's regions that is their class. It is needed only if they have several."""
    box_format: BoxFormat | None = None
    """What a box's four numbers are: two corners, a corner and a size, or a centre and a size. By default the form says."""
    keypoint_values: NonNegativeInt = 0
    """How many numbers follow the box in a YOLO row that has keypoints."""
    crowds: Literal["auto", "ignore", "objects"] = "auto"
    """Whether COCO's `iscrowd` marks a region to ignore or one object. `auto` ignores them, but stops a detector if most annotations are such."""
    drawn_on: Literal["auto", "upright", "stored"] = "auto"
    """For photos with an EXIF orientation, whether the boxes or masks were drawn on the upright picture or on the stored pixels. `auto` [looks for evidence](annotations.md#turned-and-resized-photos)."""
