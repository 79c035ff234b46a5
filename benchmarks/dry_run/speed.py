"""CPU seconds of a cold and a warm dry run, and of a cold one with --quick.

usage: python benchmarks/dry_run/speed.py PYTHON TARGETS PROGRAM.py...

PYTHON needs PyTorch, Triton and requirements.txt. Each time is that of the whole command, with its imports.
"""

import os
import resource
import sys
from tempfile import TemporaryDirectory

import launchfit as lf


def timed(command, targets, *, quick=False):
    def used():
        return sum(
            sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )

    before = used()
    report = lf.dry_run(command, targets=targets, quick=quick)
    if report.problems:
        sys.exit(str(report.problems[0]))
    return used() - before, report


def main():
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    python, targets, *programs = sys.argv[1:]
    for program in programs:
        with TemporaryDirectory() as os.environ["LAUNCHFIT_CACHE"]:
            cold, first = timed([python, program], targets)
            warm, second = timed([python, program], targets)
        with TemporaryDirectory() as os.environ["LAUNCHFIT_CACHE"]:
            quick, third = timed([python, program], targets, quick=True)
        equal = sum(
            ours.sizes == theirs.sizes for ours, theirs in zip(first.launches, third.launches, strict=True)
        )
        print(
            f"{program}: cold {cold:.0f} s; --quick {quick:.0f} s ({quick / cold:.0%}); "
            f"warm {warm:.0f} s, with {second.compiled} compiles; "
            f"{equal} of {len(first.launches)} launches have the same sizes with --quick"
        )
        for finding in first.findings:
            print(f"  {finding.severity}[{finding.rule}]: {finding.message}: {'; '.join(finding.notes)}")


if __name__ == "__main__":
    main()
