"""`trainmake init`."""

import shlex
from argparse import Namespace

from trainmake import layout
from trainmake.artifact import files
from trainmake.errors import UserError, nearest

_SNAKEFILE = """from trainmake.layout import WORKFLOW


include: WORKFLOW


rule all:
    input:
        rules.everything.input,
"""
_GITIGNORE = "results/\n.snakemake/\nconfig.local.yaml\n"


def run(arguments: Namespace) -> None:
    root, folder = layout.ROOT, arguments.folder
    examples = {path.stem: path for path in root.glob("examples/*.yaml")}
    if arguments.example and arguments.example not in examples:
        raise UserError(
            f"there is no example '{arguments.example}'. {nearest(arguments.example, examples)}"
        )
    content = {"Snakefile": _SNAKEFILE.encode(), ".gitignore": _GITIGNORE.encode()}
    content["config.yaml"] = examples.get(arguments.example, root / "config.yaml").read_bytes()
    for pattern in ("profiles/*/*.yaml", "envs/*.yaml", f"examples/{arguments.example}/*.*"):
        content |= {str(path.relative_to(root)): path.read_bytes() for path in root.glob(pattern)}
    for name, data in content.items():
        if (folder / name).exists():
            print(f"kept {folder / name}, which was already there")
        else:
            files.write(folder / name, data)
    print(
        f"{folder} is ready. Edit its config.yaml, then: cd {shlex.quote(str(folder))} && snakemake"
    )
