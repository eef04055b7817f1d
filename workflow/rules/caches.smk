from trainmake.stages.images import Images, ImageShard
from trainmake.stages.index import Index
from trainmake.stages.array_file import ImagesArray, SamplesArray
from trainmake.stages.masks import Masks
from trainmake.stages.samples import Samples


# Decode one shard of the pictures.
use rule index as image_shard with:
    input:
        planner.inputs(ImageShard, reads=Index),
    output:
        planner.outputs(ImageShard),
    log:
        "results/logs/images/{dataset}/{fit}{size}-{shard}-of-{shards}.log",
    wildcard_constraints:
        **planner.constraints(ImageShard),
    resources:
        **planner.resources(ImageShard),


# Decode each picture that no shard has, once, at one fit and size.
use rule index as images with:
    input:
        planner.inputs(Images, reads=Index),
    output:
        planner.outputs(Images, "rows.jsonl", "skipped.jsonl", "sheet.png"),
    log:
        "results/logs/images/{dataset}/{fit}{size}.log",
    wildcard_constraints:
        **planner.constraints(Images),
    resources:
        **planner.resources(Images),


# Join a cache's packs into one array, for scripts that ask for it.
use rule index as images_array with:
    input:
        planner.inputs(ImagesArray, reads=Images),
    output:
        planner.outputs(ImagesArray),
    log:
        "results/logs/images/{dataset}/{fit}{size}-{array}.log",
    wildcard_constraints:
        **planner.constraints(ImagesArray),
    threads: 1
    resources:
        **planner.resources(ImagesArray),


# Read each photo's mask once, at one size.
use rule index as mask_cache with:
    input:
        planner.inputs(Masks, reads=Index),
    output:
        planner.outputs(Masks, "rows.jsonl"),
    log:
        "results/logs/masks/{dataset}/{size}.log",
    wildcard_constraints:
        **planner.constraints(Masks),
    resources:
        **planner.resources(Masks),


# Read an array dataset once.
use rule index as samples with:
    input:
        planner.inputs(Samples, reads=Index),
    output:
        planner.outputs(Samples, "rows.jsonl", "sheet.png"),
    log:
        "results/logs/samples/{dataset}.log",
    wildcard_constraints:
        **planner.constraints(Samples),
    resources:
        **planner.resources(Samples),


# Join a cache's packs into one array, for scripts that ask for it.
use rule index as samples_array with:
    input:
        planner.inputs(SamplesArray, reads=Samples),
    output:
        planner.outputs(SamplesArray),
    log:
        "results/logs/samples/{dataset}-{array}.log",
    wildcard_constraints:
        **planner.constraints(SamplesArray),
    threads: 1
    resources:
        **planner.resources(SamplesArray),
