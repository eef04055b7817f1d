rule report:
    """One page that shows everything, and works offline."""
    input:
        plan.report_inputs,
    output:
        report("results/report.html", category="trainmake"),
    log:
        "results/logs/report.log",
    localrule: True
    conda:
        plan.environment
    threads: 1
    resources:
        mem_mb=2000,
        runtime=10,
    params:
        command=plan.command,
    shell:
        JOB
