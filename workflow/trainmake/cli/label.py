"""`trainmake label`: write the photos most worth labelling, for Label Studio and for CVAT."""

import shlex
from argparse import Namespace
from pathlib import Path

from trainmake import console
from trainmake.cli.options import graph_of
from trainmake.errors import UserError
from trainmake.labelling.batch import Batch

_STEPS = """
In Label Studio:
  1. Start it with: LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={quoted} label-studio
  2. Create a project, and paste label-studio-interface.xml as its custom template.
  3. Under Settings, Cloud Storage, add Local files with the path {folder}/photos. Do not sync it.
  4. Import label-studio.json, correct and submit each photo, and export as JSON.
In CVAT:
  1. Create a task from cvat-photos.zip, and paste cvat-labels.json as its raw labels.
  2. Upload cvat.xml as CVAT 1.1, correct every photo, and export as CVAT for images.
Then put the exported .json or .xml in {corrections}/, and run snakemake."""


def run(arguments: Namespace) -> None:
    if arguments.top < 1:
        raise UserError(f"--top needs a number from 1, and is {arguments.top}.")
    name = Path(arguments.model).name.partition(".")[0]  # an export stands for its model
    batch = Batch(graph_of(arguments, name), name, arguments.threads)
    written = batch.write(arguments.folder, arguments.top, suspects=arguments.suspects)
    answers = (
        f"the answers of {written.author}"
        if written.author
        else "no answers, since those need a current export with `input: photo`"
    )
    lines = [f"{arguments.folder} has {written.photos} photos, with {answers}."]
    if written.for_the_score:
        lines.append(
            f"The first {written.for_the_score} are test photos, which give a true score. Correct those with care."
        )
    folder = arguments.folder.resolve()
    steps = _STEPS.splitlines()
    lines += (
        s.format(folder=folder, quoted=shlex.quote(str(folder)), corrections=written.corrections)
        for s in steps
    )
    print(*map(console.printable, lines), sep="\n")
