EXPORT = "results/{model}.{format}.meta.json"


rule export:
    """Export a model, and publish the file only if its runtimes give PyTorch's answer."""
    input:
        plan.inputs(EXPORT),
    output:
        EXPORT,
        "results/{model}.{format}",
    log:
        "results/logs/exports/{model}.{format}.log",
    wildcard_constraints:
        format=r"onnx|pte|int8\.pte",
    conda:
        plan.environment
    threads: plan.threads
    resources:
        local_jobs=plan.turn,
        mem_mb=plan.mem_mb(EXPORT),
        runtime=120,
    params:
        settings=plan.settings(EXPORT),
        command=plan.command,
    shell:
        JOB
