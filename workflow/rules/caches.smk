from trainmake.stages.images import Images
from trainmake.stages.index import Index
from trainmake.stages.samples import Samples


# Decode each picture once, at one fit and size.
use rule index as images with:
    input:
        planner.inputs(Images, reads=Index),
    output:
        planner.outputs(Images, "images.npy", "rows.jsonl", "skipped.jsonl", "sheet.png"),
    log:
        "results/logs/images/{dataset}/{fit}{size}.log",
    wildcard_constraints:
        **planner.constraints(Images),
    resources:
        **planner.resources(Images),


# Read an array dataset once into row-major files.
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
