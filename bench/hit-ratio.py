"""Hit ratios of the real store on recorded traces, beside LRU and, if asked, Caffeine."""

import argparse
import codecs
import lzma
import os
import statistics
import subprocess
import sys
from collections import OrderedDict
from pathlib import Path

import peers

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TIERCE_BUILD", ROOT / "build"))
TARGET = 74.4

PUBLIC_TRACES = {
    "web07": [400, 2000, 6000],
    "web12": [300, 1400, 4000],
    "orm-busy": [1200, 6000, 18000],
    "orm-night": [1100, 5500, 17000],
}
CREDIT = """\
The web07, web12, orm-busy and orm-night traces are copyright headissue GmbH, Jens Wilke,
under CC BY 4.0, from https://github.com/cache2k/cache2k-benchmark, converted to one key a
line, with the orm traces cut at 2,000,000 requests."""


def name_of(path: Path) -> str:
    return path.name.removesuffix(".xz").removesuffix(".txt")


def read_keys(path: Path) -> list[bytes]:
    try:
        text = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    except (OSError, lzma.LZMAError) as error:
        sys.exit(f"cannot read {path}: {error}")
    keys = [line for line in text.removeprefix(codecs.BOM_UTF8).splitlines() if line]
    return keys or sys.exit(f"{path} has no keys")


def usual_capacities(keys: list[bytes]) -> list[int]:
    distinct = len(set(keys))
    return [max(1, distinct * percent // 100) for percent in (2, 10, 30)]


def lru_ratio(keys: list[bytes], capacity: int) -> float:
    cache: OrderedDict[bytes, None] = OrderedDict()
    hits = 0
    for key in keys:
        if key in cache:
            hits += 1
            cache.move_to_end(key)
        else:
            cache[key] = None
            if len(cache) > capacity:
                cache.popitem(last=False)
    return 100 * hits / len(keys)


def replay_ratios(keys: list[bytes], capacities: list[int], caffeine: bool = False) -> list[float]:
    program = peers.caffeine("Replay") if caffeine else [str(BUILD / "bench-replay")]
    command = [*program, *map(str, capacities)]
    replay = subprocess.run(command, input=b"\n".join(keys), stdout=subprocess.PIPE, check=False)
    if replay.returncode:
        sys.exit(replay.returncode)
    return [float(ratio) for ratio in replay.stdout.split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "traces",
        nargs="?",
        type=Path,
        default=ROOT.parent / "shared" / "traces",
        help="a file with one key a line, or a folder of them as *.txt or *.txt.xz",
    )
    parser.add_argument(
        "--entries",
        type=int,
        nargs="+",
        help="capacities; for a new trace, 2, 10 and 30%% of its distinct keys",
    )
    parser.add_argument("--caffeine", action="store_true", help="needs a JDK and Maven")
    options = parser.parse_args()
    paths = [options.traces]
    if not options.traces.is_file():
        paths = sorted([*options.traces.glob("*.txt"), *options.traces.glob("*.txt.xz")])
    if not paths:
        parser.error(f"no *.txt or *.txt.xz traces in {options.traces}")

    columns = ["LRU", *["Caffeine"] * options.caffeine, "Tierce"]
    print(f"{'hits, %':12}{'entries':>9}" + "".join(f"{column:>10}" for column in columns))
    rows = []
    for path in paths:
        keys = read_keys(path)
        capacities = options.entries or PUBLIC_TRACES.get(name_of(path)) or usual_capacities(keys)
        ratios = [[lru_ratio(keys, capacity) for capacity in capacities]]
        ratios += [replay_ratios(keys, capacities, name == "Caffeine") for name in columns[1:]]
        for capacity, *row in zip(capacities, *ratios, strict=True):
            rows.append(row)
            cells = "".join(f"{ratio:10.1f}" for ratio in row)
            print(f"{name_of(path):12}{capacity:9,}{cells}", flush=True)
    means = [statistics.mean(column) for column in zip(*rows, strict=True)]
    print(f"{'mean':21}" + "".join(f"{mean:10.2f}" for mean in means))

    names = {name_of(path) for path in paths}
    if names == set(PUBLIC_TRACES) and not options.entries:
        verdict = "met" if means[-1] >= TARGET else "MISSED"
        print(f"\nTarget: a mean of at least {TARGET}: {verdict}")
    if names & set(PUBLIC_TRACES):
        print(f"\n{CREDIT}")


if __name__ == "__main__":
    main()
