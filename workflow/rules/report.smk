from trainmake.overview.report.job import Report


# One page that shows everything, and works offline.
use rule index as report with:
    input:
        planner.inputs(Report),
    output:
        report(*planner.outputs(Report), category="trainmake"),
    log:
        "results/logs/report.log",
    localrule: True
    threads: 1
    resources:
        **planner.resources(Report),
