"""A dataset's files as nested folders."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field


@dataclass(eq=False)
class Folder:
    path: str = ""
    """The path relative to the dataset's folder, with a trailing slash. The root's is empty."""
    files: list[str] = field(default_factory=list)
    """The files directly in this folder, as paths relative to the dataset's folder."""
    folders: dict[str, "Folder"] = field(default_factory=dict)

    @classmethod
    def of(cls, names: Iterable[str]) -> "Folder":
        root = cls()
        for name in names:
            folder = root
            for part in name.split("/")[:-1]:
                if part not in folder.folders:
                    folder.folders[part] = cls(f"{folder.path}{part}/")
                folder = folder.folders[part]
            folder.files.append(name)
        return root

    @property
    def name(self) -> str:
        return self.path[:-1].rpartition("/")[2]

    def only_folder(self) -> "Folder | None":
        return next(iter(self.folders.values())) if len(self.folders) == 1 else None

    def walk(self) -> Iterator["Folder"]:
        """Yield this folder and every folder below it."""
        yield self
        for folder in self.folders.values():
            yield from folder.walk()

    def all_files(self) -> list[str]:
        return [name for folder in self.walk() for name in folder.files]

    def find(self, path: str) -> "Folder | None":
        wanted = path.replace("\\", "/").removeprefix("./").rstrip("/") + "/"
        return next((folder for folder in self.walk() if folder.path == wanted), None)
