from trainmake.overview.report.job import Report


# Write one offline HTML page that shows every result.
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
