"""`trainmake doctor`."""

from argparse import Namespace
from typing import Any

from trainmake import console
from trainmake.artifact import files
from trainmake.cli.tables import print_table
from trainmake.compute import hardware, machine
from trainmake.config.schema import Config, parse
from trainmake.doctor.cases import MODELS
from trainmake.doctor.running import CHECKS, examine, examine_in_subprocess, usual_cases
from trainmake.errors import UserError, nearest


def run(arguments: Namespace) -> int:
    found = hardware.probe(parse(Config, {"device": arguments.device}, "").device, "auto")
    for case in arguments.cases:
        if case not in MODELS:
            raise UserError(f"there is no case '{case}'. {nearest(case, MODELS)}")
    if arguments.apart:
        files.write_json(arguments.out, examine(arguments.cases[0], found))
        return 0
    facts, log = machine.facts(found), arguments.out.with_suffix(".log")
    files.write(log, b"")
    print(machine.described(facts), flush=True)
    rows = {
        case: examine_in_subprocess(case, found, log)
        for case in arguments.cases or usual_cases(found)
    }
    passed = not any(row["faults"] for row in rows.values())
    files.write_json(arguments.out, {"machine": facts, "passed": passed, "cases": rows})
    print_table(
        ["case", *CHECKS, "rows/s", "peak memory"], [_cells(*each) for each in rows.items()]
    )
    for case, row in rows.items():
        for check, fault in row["faults"].items():
            print(f"{case}, {check}: {fault}")
    print(f"{'All passed' if passed else 'Some checks failed'}. See {arguments.out} and {log}.")
    return int(not passed)


def _cells(case: str, row: dict[str, Any]) -> list[str]:
    verdicts = dict.fromkeys(row["passed"], "ok") | dict.fromkeys(row["faults"], "FAILED")
    figures = ["", ""]
    if "rows_per_second" in row:
        figures = [f"{row['rows_per_second']:,.0f}", console.size(row["peak_memory_mb"] * 1e6)]
    return [case, *(verdicts.get(check, "") for check in CHECKS), *figures]
