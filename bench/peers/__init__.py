"""Builds the harnesses of other caches, outside the tree. Each function returns a command."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tierce" / "peers"
CAFFEINE_VERSION = "3.3.1"
JETCACHE_VERSION = "2.7.8"
DEBEZIUM_VERSION = "3.4.0.Final"
JAVA_SETTINGS = ["-Xms3g", "-Xmx3g", "-XX:+UseParallelGC", "-XX:+UseTransparentHugePages"]

# The others' versions are in their Cargo.toml and go.mod.
NAMES = {
    "quick_cache": "quick_cache 1.0",
    "quick_plain": "quick_cache, untuned",
    "quick_fixed": "quick_cache, fixed-size values",
    "caffeine": f"Caffeine {CAFFEINE_VERSION}",
    "otter": "otter 2.4",
    "moka_ttl": "moka 0.12, with expiry",
    "caffeine_ttl": "Caffeine, with expiry",
    "otter_ttl": "otter, with expiry",
}


def copy_sources(peer: str) -> Path:
    return Path(shutil.copytree(SOURCES / peer, CACHE / peer, dirs_exist_ok=True))


def run(folder: Path, *command: str) -> None:
    if not shutil.which(command[0]):
        sys.exit(f"{folder.name} needs {command[0]}, which is not installed")
    if subprocess.run(command, cwd=folder, stdout=sys.stderr, check=False).returncode:
        sys.exit(f"cannot build the harness for {folder.name} in {folder}")


@cache
def rust(variant: str) -> list[str]:
    folder = copy_sources("rust")
    run(folder, "cargo", "build", "--quiet", "--release", "--target-dir", "target")
    huge_pages = f"GLIBC_TUNABLES=glibc.malloc.hugetlb={int(variant != 'untuned')}"
    return ["env", huge_pages, str(folder / "target/release/hits"), variant]


@cache
def caffeine(program: str) -> list[str]:
    folder = copy_sources("caffeine")
    jar = folder / f"caffeine-{CAFFEINE_VERSION}.jar"
    if not jar.exists():
        artifact = f"-Dartifact=com.github.ben-manes.caffeine:caffeine:{CAFFEINE_VERSION}"
        run(folder, "mvn", "-q", "-B", "dependency:copy", artifact, "-DoutputDirectory=.")
    run(folder, "javac", "-cp", str(jar), f"{program}.java")
    # A short run would otherwise time the first touch of each page of the heap.
    touch = ["-XX:+AlwaysPreTouch"] if program == "Hits" else []
    return ["java", *JAVA_SETTINGS, *touch, "-cp", f"{jar}:{folder}", program]


@cache
def otter() -> list[str]:
    folder = copy_sources("otter")
    run(folder, "go", "build", "-mod=mod", "-o", "hits")
    return [str(folder / "hits")]


@cache
def jetcache() -> list[str]:
    folder = copy_sources("jetcache")
    libraries = f"lib-{JETCACHE_VERSION}-{CAFFEINE_VERSION}"
    if not (folder / libraries).exists():
        versions = f"-Djetcache={JETCACHE_VERSION}", f"-Dcaffeine={CAFFEINE_VERSION}"
        goal = "dependency:copy-dependencies", f"-DoutputDirectory={libraries}"
        run(folder, "mvn", "-q", "-B", *goal, *versions)
    path = f"{folder / libraries}/*:{folder}"
    run(folder, "javac", "-cp", path, "Stack.java")
    return ["java", *JAVA_SETTINGS, "-XX:+AlwaysPreTouch", "-cp", path, "Stack"]


@cache
def debezium() -> list[str]:
    folder = copy_sources("debezium")
    libraries = f"connectors-{DEBEZIUM_VERSION}"
    if not (folder / libraries).exists():
        goal = "dependency:copy-dependencies", f"-DoutputDirectory={libraries}"
        run(folder, "mvn", "-q", "-B", *goal, f"-Ddebezium={DEBEZIUM_VERSION}")
    path = f"{folder / libraries}/*:{folder}"
    run(folder, "javac", "-proc:none", "-cp", path, "Invalidator.java")
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    return ["java", *JAVA_SETTINGS, quiet, "-cp", path, "Invalidator"]


@cache
def rueidisaside() -> list[str]:
    folder = copy_sources("rueidisaside")
    run(folder, "go", "build", "-mod=mod", "-o", "stack")
    return ["env", "GOGC=400", str(folder / "stack")]


@cache
def rueidis() -> str:
    folder = copy_sources("rueidis")
    run(folder, "go", "build", "-o", "reads")
    return str(folder / "reads")
