"""Times `launchfit check -p` on a configured build, beside the build's own compiles.

    .venv/bin/python benchmarks/check_project.py BUILD SCRATCH -t TARGETS [--share N --keep FILE...]
                                                 [--edit FILE.cu] [--quick] [--compare] [--no-build]

BUILD is a folder with a compile_commands.json, or else a Python package. It is not written to, and its
compiles are made for the same targets.

SCRATCH must be new. --share takes a fixed random Nth of the CUDA files, and --keep adds those that hold
their callers. FILE.cu gets a kernel added, and is then put back. --quick and --compare also time those
options, cold; the last target is the one to compare with. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from check_run import Run, children_cpu, timed_check
from inspect_speed import holds

from launchfit.commands.check.package import package_sources
from launchfit.commands.check.sources import Source, gather_sources
from launchfit.evidence.source.host.plain import HostFile

ADDED = "\n__global__ void added_{0}(float* x) {{ x[threadIdx.x] = {0}; }}\n"


def without_architectures(flags: list[str]) -> list[str]:
    options = ("-gencode", "--generate-code", "-arch")
    pairs = zip(["", *flags], flags, strict=False)
    return [word for before, word in pairs if before not in options and not word.startswith(options)]


def describe(args: argparse.Namespace) -> list[dict]:
    """Writes the build's commands again, with their objects in the scratch folder. Gives those for CUDA."""

    def entry(number: int, source: Source | HostFile) -> dict:
        flags, output = list(source.flags), args.scratch / f"{number}.o"
        for option, suffix in (("-o", ".o"), ("-MF", ".d"), ("--dependency-output", ".d")):
            if option in flags:
                flags[flags.index(option) + 1] = str(output.with_suffix(suffix))
        if isinstance(source, HostFile):
            flags = [word for word in flags if word != source.file]
        else:
            names = args.targets.split(",")
            built_for = [f"-gencode=arch={name.replace('sm_', 'compute_')},code={name}" for name in names]
            flags = [*without_architectures(flags), *built_for]
        path = str(Path(source.folder, source.file))
        return {
            "directory": source.folder,
            "file": path,
            "arguments": [source.compiler or "nvcc", *flags, path],
        }

    is_package = not Path(args.build, "compile_commands.json").exists()
    sources = gather_sources(
        (), package_sources(args.build, None, [args.targets]) if is_package else args.build, ()
    )
    sample = Random(0).sample(sources.found, -(-len(sources.found) // args.share))
    chosen = [each for each in sources.found if each in sample or Path(each.file).name in args.keep]
    entries = [entry(*each) for each in enumerate(chosen)]
    plain = [entry(*each) for each in enumerate(sources.host, len(entries))]
    (args.scratch / "compile_commands.json").write_text(json.dumps([*entries, *plain]))
    # A package's plain files have the same heavy headers, and the check reads them too.
    return entries + plain if is_package else entries


def build(entries: list[dict]) -> float:
    def compile_one(entry: dict) -> None:
        subprocess.run([*entry["arguments"], "-w"], cwd=entry["directory"], check=True)

    spent = children_cpu()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_one, entries))
    cpu = children_cpu() - spent
    print(f"the build's {len(entries)} compiles: {cpu:.1f} CPU s", flush=True)
    return cpu


def after_edit(file: Path, folder: Path, options: list[str]) -> Run:
    original = file.read_bytes()
    try:
        file.write_bytes(original + ADDED.format(1).encode())
        return timed_check("after an edit", folder, Path.cwd(), options)
    finally:
        file.write_bytes(original)


def verdicts(run: Run) -> tuple[list, list]:
    findings = [each for each in run.report["findings"] if each["severity"] != "note"]
    launches = run.report["launches"]
    return findings, [(each["file"], each["line"], each["kernel"], each["verdicts"]) for each in launches]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build")
    parser.add_argument("scratch", type=lambda name: Path(name).resolve())
    parser.add_argument("-t", dest="targets", required=True)
    parser.add_argument("--share", type=int, default=1)
    parser.add_argument("--keep", nargs="+", default=[])
    parser.add_argument("--edit", type=Path)
    parser.add_argument(
        "--most", type=float, default=0.45, help="the target, as a share of the build's CPU time"
    )
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--compare", action="store_true")
    parser.add_argument("--no-build", action="store_true", help="only compare the verdicts with --full's")
    args = parser.parse_args()
    alone, apart, compared = (args.scratch / name for name in ("alone", "quick", "compare"))
    for folder in (args.scratch, alone, apart, compared):
        folder.mkdir()
    entries, options = describe(args), ["-p", str(args.scratch), "-t", args.targets]
    if not Path(args.build, "compile_commands.json").exists():
        options[:2] = "--package", args.build
    cold = timed_check("check, cold", alone, Path.cwd(), options)
    print(cold.report["summary"], len(cold.report["findings"]), "findings", flush=True)
    again = timed_check("with nothing changed", alone, Path.cwd(), options)
    full = timed_check("--full, after those", alone, Path.cwd(), [*options, "--full"])
    met = [
        holds("own memory for each job, MB", cold.own_megabytes / (os.cpu_count() or 1), most=500),
        holds(
            "the same verdicts again and with --full",
            verdicts(cold) == verdicts(again) == verdicts(full),
            least=1,
        ),
    ]
    if args.edit:
        after_edit(args.edit, alone, options)
    if args.quick:
        quick = timed_check("--quick, cold", apart, Path.cwd(), [*options, "--quick"])
        print(
            "--quick gives",
            "the same" if verdicts(quick) == verdicts(cold) else "other",
            "verdicts",
            flush=True,
        )
    if args.compare:
        new, _, owned = args.targets.rpartition(",")
        run = timed_check("--compare, cold", compared, Path.cwd(), [*options[:-1], new, "--compare", owned])
        met.append(holds("--compare, of a check's CPU time", run.cpu / cold.cpu, most=1.15))
    if not args.no_build:
        built = build(entries)
        met.append(holds("cold, of the build's CPU time", cold.cpu / built, most=args.most))
        met.append(holds("with nothing changed, in thousandths of it", 1000 * again.cpu / built, most=40))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
