"""Seeded random edits of a tiny work folder, after any of which a run must give a fresh folder's export."""

import contextlib
import io
import os
import random
import shutil
from pathlib import Path

from support.work import PHOTOS, Work, photo
from trainmake.cli.main import main

MODEL = {"recipe": "watched.py:Watched", "data": "photos", "steps": 4, "batch": 2, "val_steps": 2}
CHOICES = {"lr": (0.01, 0.02), "image_size": (8, 12), "chunk_steps": (1, 3, 9)}


class Editor:
    def __init__(self, folder, seed):
        self.folder, self.chance = folder, random.Random(seed)
        self.settings = {key: values[-1] for key, values in CHOICES.items()}
        self.photos = {f"{number}.jpg": number for number in range(8)}
        self.dataset = "photos"
        self.fresh = {}
        self.work = self._lay_out(Work(folder / "edited"))

    def _lay_out(self, work):
        work.own_file("watched.py")
        for name, seed in self.photos.items():
            photo(work.folder / "photos" / name, seed)
        return self._configure(work)

    def _configure(self, work):
        model = MODEL | self.settings | {"data": self.dataset}
        return work.configure(datasets={self.dataset: PHOTOS["photos"]}, models={"m": model})

    def expected(self):
        """The export of a fresh folder with the present settings and photos."""
        key = (self.settings["lr"], self.settings["image_size"], *sorted(self.photos.items()))
        if key not in self.fresh:
            self.fresh[key] = self._lay_out(Work(self.folder / f"fresh-{len(self.fresh)}"))
            self.fresh[key].build("m.onnx")
        return self.fresh[key].read("m.onnx")

    def edit(self):
        """Make a few edits, and return what they were."""
        names = [name for name in vars(Editor) if name.startswith("edit_")]
        chosen = self.chance.choices(names, k=self.chance.randint(1, 3))
        return [(name, getattr(self, name)()) for name in chosen]

    def _result(self, *, folders):
        found = sorted(path for path in self.work.results.rglob("*") if folders or path.is_file())
        # The store has most of the files, and users mostly touch the others.
        outside = [path for path in found if ".store" not in path.parts]
        pool = outside if outside and self.chance.random() < 0.7 else found
        return self.chance.choice(pool) if pool else None

    def edit_setting(self):
        key = self.chance.choice(list(CHOICES))
        self.settings[key] = self.chance.choice(
            [v for v in CHOICES[key] if v != self.settings[key]]
        )
        self._configure(self.work)
        return key

    def edit_dataset_name(self):
        self.dataset = "pictures" if self.dataset == "photos" else "photos"
        self._configure(self.work)

    def edit_photo(self):
        """Add, replace or remove one, keeping the time of a photo that is replaced."""
        name = f"{self.chance.randrange(6, 10)}.jpg"
        path = self.work.folder / "photos" / name
        if name in self.photos and self.chance.random() < 0.5:
            del self.photos[name]
            path.unlink()
            return name
        before = path.stat() if name in self.photos else None
        self.photos[name] = self.chance.randrange(20, 23)
        photo(path, self.photos[name])
        if before:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return name

    def edit_copy_results(self):
        """Another folder's results/, with new times, over this one's or in its place."""
        other = self.chance.choice(list(self.fresh.values()))
        if replace := self.chance.random() < 0.5:
            shutil.rmtree(self.work.results, ignore_errors=True)
        shutil.copytree(
            other.results, self.work.results, copy_function=shutil.copy, dirs_exist_ok=True
        )
        return other.folder.name, replace

    def edit_delete_result(self):
        if path := self._result(folders=True):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        return path

    def edit_delete_hidden_folder(self):
        name = self.chance.choice([".snakemake", ".snakemake/metadata", "results/.store"])
        shutil.rmtree(self.work.folder / name, ignore_errors=True)
        return name

    def edit_overwrite_result(self):
        if path := self._result(folders=False):
            path.write_text("junk\n")
        return path

    def edit_overwrite_export(self):
        """With another folder's, and sometimes with that one's meta.json too."""
        other = self.chance.choice(list(self.fresh.values()))
        self.work.results.mkdir(exist_ok=True)
        for name in ("m.onnx", "m.onnx.meta.json")[: self.chance.randint(1, 2)]:
            shutil.copy(other.results / name, self.work.results)

    def edit_times(self):
        top = self.chance.choice([self.work.results, self.work.folder / "photos"])
        for path in sorted(top.rglob("*")):
            os.utime(path, (moment := self.chance.uniform(1e9, 1.7e9), moment))
        return top.name

    def edit_gc(self):
        with contextlib.chdir(self.work.folder), contextlib.redirect_stdout(io.StringIO()):
            assert main(["gc", "--yes"]) == 0


def check_edits(folder: Path, seed, rounds, run):
    """`run` brings a work folder's results/m.onnx up to date."""
    editor, history = Editor(folder, seed), []
    for _ in range(rounds):
        run(editor.work)
        assert editor.work.read("m.onnx") == editor.expected(), history
        assert editor.work.stale() == [], history
        history.append(editor.edit())
        print(history[-1])
