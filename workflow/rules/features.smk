from trainmake.stages.features.stage import Features, FeatureShard
from trainmake.stages.array_file import FeaturesArray
from trainmake.stages.patches.stage import Patches, PatchShard


# Run the backbone on one shard of a split.
use rule index as feature_shard with:
    input:
        planner.inputs(FeatureShard),
    output:
        planner.outputs(FeatureShard),
    log:
        "results/logs/features/{features}/{split}-{shard}-of-{shards}.log",
    wildcard_constraints:
        **planner.constraints(FeatureShard),
    threads: planner.threads(FeatureShard)
    resources:
        **planner.resources(FeatureShard),


# Run the backbone on the rows that no shard has computed, and finish the cache.
use rule index as features with:
    input:
        planner.inputs(Features),
    output:
        planner.outputs(Features, "img_ids.json", "rows.jsonl", "skipped.jsonl"),
    log:
        "results/logs/features/{features}/{split}.log",
    wildcard_constraints:
        **planner.constraints(Features),
    threads: planner.threads(Features)
    resources:
        **planner.resources(Features),


# Join a cache's packs into one array, for scripts that ask for it.
use rule index as features_array with:
    input:
        planner.inputs(FeaturesArray, reads=Features),
    output:
        planner.outputs(FeaturesArray),
    log:
        "results/logs/features/{features}/{split}-{array}.log",
    wildcard_constraints:
        **planner.constraints(FeaturesArray),
    threads: 1
    resources:
        **planner.resources(FeaturesArray),


# Compute one shard of an anomaly model's patch features.
use rule index as patch_shard with:
    input:
        planner.inputs(PatchShard),
    output:
        planner.outputs(PatchShard),
    log:
        "results/logs/patches/{model}-{shard}-of-{shards}.log",
    wildcard_constraints:
        **planner.constraints(PatchShard),
    threads: planner.threads(PatchShard)
    resources:
        **planner.resources(PatchShard),


# Compute the patch features that no shard has, and finish the cache.
use rule index as patches with:
    input:
        planner.inputs(Patches),
    output:
        planner.outputs(Patches, "rows.jsonl", "skipped.jsonl"),
    log:
        "results/logs/patches/{model}.log",
    wildcard_constraints:
        **planner.constraints(Patches),
    threads: planner.threads(Patches)
    resources:
        **planner.resources(Patches),
