"""The kinds of job."""

from trainmake.overview.report.job import Report
from trainmake.pipeline.job import Job
from trainmake.stages.array_file import FeaturesArray, ImagesArray, SamplesArray, TeacherArray
from trainmake.stages.export import Export
from trainmake.stages.features.stage import Features, FeatureShard
from trainmake.stages.images import Images, ImageShard
from trainmake.stages.index import Index
from trainmake.stages.masks import Masks
from trainmake.stages.model.stage import Chunk, Model
from trainmake.stages.patches.stage import Patches, PatchShard
from trainmake.stages.samples import Samples
from trainmake.stages.source import Download, Source
from trainmake.stages.teacher.stage import Teacher, TeacherShard
from trainmake.stages.tensor import Tensor

KINDS: tuple[type[Job], ...] = (
    Index,
    Source,
    Download,
    Images,
    ImageShard,
    ImagesArray,
    Masks,
    Samples,
    SamplesArray,
    Features,
    FeatureShard,
    FeaturesArray,
    Patches,
    PatchShard,
    Chunk,
    Model,
    Teacher,
    TeacherShard,
    TeacherArray,
    Tensor,
    Export,
    Report,
)
