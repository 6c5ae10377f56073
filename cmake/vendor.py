"""Makes installed binaries independent of the conda environment that they were built in.

usage: vendor.py ENVIRONMENT PREFIX BINARY...      (each BINARY is relative to PREFIX)

The libraries that they load from the environment are copied to PREFIX/lib/deploy-compile/ under new
names, so that a process can also hold another ONNX Runtime, protobuf or C++ library. auditwheel
does the like for wheels, but it leaves out the C++ library, and ours is newer than most systems'.
"""

import json
import os
import shutil
import struct
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

# A process must have only one unwinder.
LEFT_TO_THE_SYSTEM = {"libgcc_s.so.1"}
# Packages whose code is compiled into the binaries.
BUILT_IN = {"cli11", "llvmdev", "mlir", "nlohmann_json", "pybind11"}


def private_name(name: str) -> str:
    return "libdeploy-" + name.removeprefix("lib")


def weaken_unique_symbols(library: Path) -> None:
    """The loader merges GNU's unique symbols across all libraries, whatever their names or scopes.

    Two C++ libraries would then share some of their locale's indices and not others, and crash.
    """
    dynamic_symbols, unique, weak = 11, 10, 2  # SHT_DYNSYM, STB_GNU_UNIQUE, STB_WEAK
    image = bytearray(library.read_bytes())
    table, entry_size, count = struct.unpack_from("<Q10xHH", image, 0x28)
    for header in range(table, table + count * entry_size, entry_size):
        kind, start, size, symbol_size = struct.unpack_from("<4xI16xQQ16xQ", image, header)
        if kind == dynamic_symbols:
            for info in range(start + 4, start + size, symbol_size):
                if image[info] >> 4 == unique:
                    image[info] = weak << 4 | image[info] & 0xF
    library.write_bytes(image)


@dataclass
class Installation:
    environment: Path
    prefix: Path
    copied: set[str] = field(default_factory=set)

    @property
    def private_folder(self) -> Path:
        return self.prefix / "lib/deploy-compile"

    def tool(self, name: str, *arguments: str | Path) -> str:
        return subprocess.check_output([self.environment / "bin" / name, *arguments], text=True)

    def relink(self, binary: Path) -> None:
        """Points a binary at private copies of its libraries, and makes those that are missing."""
        renames = []
        for name in self.tool("patchelf", "--print-needed", binary).split():
            if name not in LEFT_TO_THE_SYSTEM and (self.environment / "lib" / name).exists():
                self.copy(name)
                renames += ["--replace-needed", name, private_name(name)]
        if renames:
            self.tool("patchelf", *renames, binary)
        folders = (self.private_folder, self.private_folder.parent)
        path = ":".join(f"$ORIGIN/{os.path.relpath(folder, binary.parent)}" for folder in folders)
        # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH, where another version may be.
        self.tool("patchelf", "--force-rpath", "--set-rpath", path, binary)

    def copy(self, name: str) -> None:
        if name in self.copied:
            return
        self.copied.add(name)
        library = self.private_folder / private_name(name)
        library.parent.mkdir(parents=True, exist_ok=True)
        library.unlink(missing_ok=True)  # A running program may have it mapped.
        self.tool("strip", "--strip-unneeded", "-o", library, self.environment / "lib" / name)
        weaken_unique_symbols(library)
        self.tool("patchelf", "--set-soname", library.name, library)
        self.relink(library)

    def add_licenses(self) -> None:
        files = {f"lib/{name}" for name in self.copied}
        for record in (self.environment / "conda-meta").glob("*.json"):
            package = json.loads(record.read_bytes())
            if package["name"] not in BUILT_IN and files.isdisjoint(package["files"]):
                continue
            folder = self.prefix / "share/deploy-compile/licenses" / package["name"]
            folder.mkdir(parents=True, exist_ok=True)
            summary = f"{package['name']} {package['version']}: {package.get('license', '')}\n"
            (folder / "PACKAGE").write_text(summary)
            for name in package["files"]:
                if name.startswith("share/licenses/"):
                    shutil.copy(self.environment / name, folder)
            # Most texts are only in conda's package cache, which may have been cleaned.
            texts = Path(package.get("extracted_package_dir", ""), "info/licenses")
            if texts.is_dir():
                shutil.copytree(texts, folder, dirs_exist_ok=True)


def main(environment: str, prefix: str, *binaries: str) -> None:
    installation = Installation(Path(environment), Path(prefix))
    for binary in binaries:
        installation.relink(Path(prefix, binary))
    installation.add_licenses()


if __name__ == "__main__":
    main(*sys.argv[1:])
