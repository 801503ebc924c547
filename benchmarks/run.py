"""Time earmark beside its peers. Needs Linux, two idle cores and the neural model.

Writes speed.json, speed.md and speed.png. Sections that are not run again keep their earlier results.
"""

import argparse
import json
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from dataclasses import asdict
from pathlib import Path

# Before NumPy loads, and for the peers too.
os.environ.update(dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"], "1"))
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import beside_embedders
import beside_kaldi
import figures
import interfaces
import scaling
from harness import CORES, Bench, cores
from peers import Peers

# Each with the number of cores that it is held to.
USUAL = {
    "em": (beside_kaldi.em_pass, 1),
    "scoring": (beside_kaldi.scoring, 1),
    "mfcc": (beside_kaldi.mfcc, 1),
    "dsw": (beside_kaldi.dsw_files, 1),
    "names": (beside_embedders.throughput, 1),
    "cold": (beside_embedders.cold_start, 1),
    "cores": (scaling.two_cores, 2),
    "galleries": (scaling.large_galleries, 1),
    "dask": (scaling.two_workers, 2),
    "methods": (interfaces.methods, None),
    "commands": (interfaces.commands, None),
}
LONG = {"background": (scaling.tenfold_background, None), "corpus": (scaling.whole_corpus, None)}


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("protocols", type=Path, help="the folder with phone200, books and mandarin as WAV files")
    add("sections", nargs="*", help=f"default: {' '.join(USUAL)}; only if named: {' '.join(LONG)}")
    add("--quick", action="store_true", help="tiny sizes, to see that it runs; the figures mean nothing")
    add("--out", type=Path, default=Path("benchmarks/results"), help="default: %(default)s")
    add("--peers", type=Path, default=Path.home() / ".cache/earmark-dev/peers", help="where they are installed")
    add("--kaldi", type=Path, help="an existing Kaldi, with its programs in bin; default: from conda-forge")
    add("--speech", type=Path, default=Path("../shared/data/background/all.csv"), help="the list for `background`")
    add(
        "--background-clips", type=int, default=10**9, metavar="N", help="how much of that counts as once; default: all"
    )
    add("--batch-clips", type=int, default=1500, metavar="N", help="the batch for `dask`; default: %(default)s")
    chosen = parser.parse_intermixed_args()
    if unknown := set(chosen.sections) - {*USUAL, *LONG}:
        parser.error(f"no such section: {', '.join(unknown)}")
    return chosen


def machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{processor[1] if processor else platform.machine()}, {len(CORES)} cores, Python {platform.python_version()}"
    )


def main() -> int:
    chosen, failed = options(), []
    record = chosen.out / ("quick.json" if chosen.quick else "speed.json")
    results = json.loads(record.read_text()) if record.exists() else {}
    if results.get("machine") != machine():
        results = {"machine": machine(), "sections": {}}
    chosen.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        sizes = chosen.background_clips, chosen.batch_clips, chosen.quick
        peers = Peers(chosen.peers, chosen.kaldi)
        bench = Bench(chosen.protocols.absolute(), Path(scratch), peers, chosen.speech.absolute(), *sizes)
        for name in chosen.sections or USUAL:
            section, held = (USUAL | LONG)[name]
            start, rows = time.monotonic(), []
            try:
                with cores(held or len(CORES)):
                    rows += map(asdict, section(bench))
            except Exception:  # the other sections are still worth having
                traceback.print_exc()
                failed.append(name)
            results["sections"][name] = rows
            record.write_text(json.dumps(results, indent=1, ensure_ascii=False), "utf-8")
            print(f"{name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    rows = [figures.row_of(row) for name in USUAL | LONG for row in results["sections"].get(name, [])]
    page = f"{results['machine']}\n\n{figures.markdown(rows)}"
    record.with_suffix(".md").write_text(page, "utf-8")
    figures.plot(rows, record.with_suffix(".png"))
    print(page)
    if failed:
        print(f"error: these sections failed: {' '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
