"""Builds the harnesses of other caches, outside the tree. Each function returns a command."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tierce" / "peers"
CAFFEINE_VERSION = "3.3.1"


def copy_sources(peer: str) -> Path:
    return Path(shutil.copytree(SOURCES / peer, CACHE / peer, dirs_exist_ok=True))


def run(folder: Path, *command: str) -> None:
    if not shutil.which(command[0]):
        sys.exit(f"{folder.name} needs {command[0]}: install it, or choose others with --only")
    if subprocess.run(command, cwd=folder, stdout=sys.stderr, check=False).returncode:
        sys.exit(f"cannot build the harness for {folder.name} in {folder}")


def quick_cache(values: str) -> list[str]:
    folder = copy_sources("quick_cache")
    run(folder, "cargo", "build", "--quiet", "--release", "--target-dir", "target")
    huge_pages = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"
    return ["env", huge_pages, str(folder / "target/release/hits"), values]


def caffeine(expiry: bool) -> list[str]:
    folder = copy_sources("caffeine")
    jar = folder / f"caffeine-{CAFFEINE_VERSION}.jar"
    if not jar.exists():
        artifact = f"-Dartifact=com.github.ben-manes.caffeine:caffeine:{CAFFEINE_VERSION}"
        run(folder, "mvn", "-q", "-B", "dependency:copy", artifact, "-DoutputDirectory=.")
    run(folder, "javac", "-cp", str(jar), "Hits.java")
    settings = ["-Xms3g", "-Xmx3g", "-XX:+UseParallelGC", "-XX:+UseTransparentHugePages"]
    return ["java", *settings, "-cp", f"{jar}:{folder}", "Hits", str(expiry)]


def otter() -> list[str]:
    folder = copy_sources("otter")
    run(folder, "go", "build", "-mod=mod", "-o", "hits")
    return [str(folder / "hits")]
