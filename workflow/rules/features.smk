FEATURES = "results/features/{features}/{split}/meta.json"
FEATURE_SHARD = "results/features/{features}/{split}/shards/{shard}.json"


rule feature_shard:
    """Run the backbone on one share of a split."""
    input:
        plan.inputs(FEATURE_SHARD),
    output:
        FEATURE_SHARD,
    log:
        "results/logs/features/{features}/{split}-{shard}.log",
    wildcard_constraints:
        features=plan.one_of(plan.config.features),
    conda:
        plan.environment
    threads: plan.threads
    resources:
        local_jobs=plan.turn,
        mem_mb=plan.mem_mb(FEATURE_SHARD),
        runtime=240,
        gpu=plan.gpus(FEATURE_SHARD),
    params:
        settings=plan.settings(FEATURE_SHARD),
        command=plan.command,
    shell:
        JOB


rule features:
    """Run the backbone on whatever no shard has, and join the rows."""
    input:
        plan.inputs(FEATURES),
    output:
        multiext(
            "results/features/{features}/{split}/",
            "meta.json",
            "pooled.npy",
            "img_ids.json",
            "rows.jsonl",
            "skipped.jsonl",
        ),
    log:
        "results/logs/features/{features}/{split}.log",
    wildcard_constraints:
        features=plan.one_of(plan.config.features),
    conda:
        plan.environment
    threads: plan.threads
    resources:
        local_jobs=plan.turn,
        mem_mb=plan.mem_mb(FEATURES),
        runtime=240,
        gpu=plan.gpus(FEATURES),
    params:
        settings=plan.settings(FEATURES),
        command=plan.command,
    shell:
        JOB
