"""Runs clang-tidy in parallel on the given sources, passing over those that passed before.

usage: tidy.py TIDY_PREFIX TOOLCHAIN_PREFIX FILE...
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "deploy-compile/tidy"
# The precompiled headers, by what a command line that uses one contains.
HEADERS = {
    "deploy-mlir-pch.dir/cmake_pch": ROOT / "cmake/Mlir.h",
    "deploy-frontend.dir/cmake_pch": ROOT / "frontend/Precompiled.h",
}
SETTINGS = [ROOT / ".clang-tidy", ROOT / "environment.yml", ROOT / "scripts/tidy-environment.yml"]


@dataclass
class Source:
    path: Path
    flags: list[str]
    precompiled: Path | None

    @functools.cached_property
    def stamp(self) -> Path:
        """A file named after everything that decides clang-tidy's verdict."""
        digest = hashlib.sha256(" ".join(self.flags).replace(str(ROOT), "").encode())
        for path in [*SETTINGS, *with_includes(self.path)]:
            digest.update(path.read_bytes().replace(bytes(ROOT), b""))
        return PASSED / digest.hexdigest()


def with_includes(source: Path) -> list[Path]:
    """The source and the project's headers that it reaches, generated ones included."""
    found = [source]
    for path in found:
        for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
            places = (path.parent / name, ROOT / name, BUILD / name)
            found += [place for place in places if place.is_file() and place not in found]
    return found


def read_sources(toolchain: Path) -> dict[Path, Source]:
    """Each source's flags from the build, aimed at the toolchain's standard library."""
    triple = f"{os.uname().machine}-conda-linux-gnu"
    common = [f"--target={triple}", f"--gcc-toolchain={toolchain}", "-std=c++20", "-w"]
    common += [f"--sysroot={toolchain / triple / 'sysroot'}", f"-isystem{toolchain / 'include'}"]
    sources = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags = [word for word in words if re.match("-(D|I|isystem|m)", word)]
        path = Path(entry["file"]).resolve()
        header = next((HEADERS[mark] for mark in HEADERS if mark in entry["command"]), None)
        sources[path] = Source(path, common + flags, header)
    return sources


def generate_headers() -> None:
    ninja = ["ninja", "-C", str(BUILD)]
    targets = subprocess.check_output([*ninja, "-t", "targets", "all"], text=True)
    headers = re.findall(r"^([^/].*\.(?:inc|h)): CUSTOM_COMMAND$", targets, re.MULTILINE)
    subprocess.run([*ninja, "--quiet", "build.ninja", *headers], check=True)


def precompile(tidy_prefix: Path, header: Path, flags: list[str]) -> Path:
    """clang-tidy cannot read the build's precompiled header, which another version wrote."""
    key = hashlib.sha256(b"".join(path.read_bytes() for path in [*SETTINGS, header]))
    output = BUILD / f"tidy-{key.hexdigest()[:16]}.pch"
    if not output.exists():
        command = [str(tidy_prefix / "bin/clang-22"), "-xc++-header", str(header)]
        command += ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"]
        # Its users differ in their macros, and only ONNX's headers need any.
        kept = ("-DONNX_ML", "-DONNX_NAMESPACE") if "onnx/" in header.read_text() else ()
        command += [flag for flag in flags if not flag.startswith("-D") or flag.startswith(kept)]
        subprocess.run([*command, "-o", str(output)], check=True)
    return output


def check(tidy_prefix: Path, source: Source) -> bool:
    command = [str(tidy_prefix / "bin/clang-tidy"), "--quiet", str(source.path), "--"]
    result = subprocess.run(command + source.flags, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        source.stamp.touch()
    else:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    tidy_prefix, toolchain, *files = (Path(argument).resolve() for argument in sys.argv[1:])
    generate_headers()
    PASSED.mkdir(parents=True, exist_ok=True)
    known = read_sources(toolchain)
    for file in files:
        if file not in known:
            print(f"clang-tidy: skipped {file.relative_to(ROOT)}, which this build leaves out")
    pending = [known[file] for file in files if file in known and not known[file].stamp.exists()]
    print(f"clang-tidy: {len(pending)} of {len(files)} files need checking", flush=True)
    for source in pending:
        if source.precompiled:
            header = precompile(tidy_prefix, source.precompiled, source.flags)
            source.flags += ["-include-pch", str(header)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(pool.map(functools.partial(check, tidy_prefix), pending))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
