IMAGES = "results/images/{dataset}/{shape}/meta.json"
SAMPLES = "results/samples/{dataset}/meta.json"


rule images:
    """Decode each picture once, at one fit and size."""
    input:
        plan.inputs(IMAGES),
    output:
        multiext(
            "results/images/{dataset}/{shape}/",
            "meta.json",
            "images.npy",
            "rows.jsonl",
            "skipped.jsonl",
            "sheet.png",
        ),
    log:
        "results/logs/images/{dataset}/{shape}.log",
    wildcard_constraints:
        dataset=plan.datasets("images", "coco"),
        shape=r"(crop|squash)[1-9]\d{0,3}",
    conda:
        plan.environment
    threads: plan.threads
    resources:
        local_jobs=plan.turn,
        mem_mb=plan.mem_mb(IMAGES),
        runtime=120,
    params:
        settings=plan.settings(IMAGES),
        command=plan.command,
    shell:
        JOB


rule samples:
    """Read an array dataset once into row-major files."""
    input:
        plan.inputs(SAMPLES),
    output:
        multiext("results/samples/{dataset}/", "meta.json", "rows.jsonl", "sheet.png"),
    log:
        "results/logs/samples/{dataset}.log",
    wildcard_constraints:
        dataset=plan.datasets("dloc", "frames"),
    conda:
        plan.environment
    threads: plan.threads
    resources:
        local_jobs=plan.turn,
        mem_mb=plan.mem_mb(SAMPLES),
        runtime=120,
    params:
        settings=plan.settings(SAMPLES),
        command=plan.command,
    shell:
        JOB
