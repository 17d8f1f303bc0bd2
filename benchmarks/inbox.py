"""The peak memory of `c2c predict --csv --sort-into`, as the inbox grows.

    python benchmarks/inbox.py FOLDER [--files 1000 10000 100000]

The pictures are small and all different, and lie in one folder. The backbone is a tiny random one, so that the memory
which the inbox takes is not lost beside a model's. Run it from a checkout, on Linux or macOS.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.web import COLOURS, class_folders


def peak_and_seconds(*arguments):
    """Megabytes, and seconds of processor time."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), usage.ru_utime + usage.ru_stime


def main():
    # In another process, since a child's peak counts the memory of its parent.
    peak_and_seconds("-c", "import sys, tests.support.models as m; m.tiny_dinov2(sys.argv[1])", root / "backbone")
    pictures = [path.read_bytes() for path in class_folders(root / "own").glob("*/*")]
    project = ("--project", root / "project")
    peak_and_seconds(
        "-m",
        "c2c_hf",
        "learn",
        *COLOURS,
        "--engine",
        f"folder:{root / 'own'}",
        "--backbone",
        root / "backbone",
        *project,
    )
    print("| Files | Peak MB | Processor seconds |\n| --- | --- | --- |")
    for files in options.files:
        (inbox := root / f"inbox-{files}").mkdir()
        for index in range(files):  # A decoder ignores what follows the end of a JPEG.
            (inbox / f"IMG_{index:06}.jpg").write_bytes(pictures[index % len(pictures)] + str(index).encode())
        outputs = "--csv", root / f"{files}.csv", "--sort-into", root / f"sorted-{files}", "--min-score", 0.8
        peak, seconds = peak_and_seconds("-m", "c2c_hf", "predict", inbox, *outputs, *project)
        assert sum(1 for _ in (root / f"sorted-{files}").glob("*/*.jpg")) == files
        print(f"| {files:,} | {peak:.0f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where to make the files, which are deleted afterwards")
    parser.add_argument("--files", type=int, nargs="+", default=[1000, 10_000, 100_000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as temporary:
        root = Path(temporary)
        main()
