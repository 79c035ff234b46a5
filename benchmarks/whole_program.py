"""What following sizes across files adds to a cold check of a build.

    .venv/bin/python benchmarks/whole_program.py BUILD -t TARGETS --cold SECONDS

SECONDS is the CPU time of that check, which check_project.py gives. A fixed random fifth of the files is
analysed in the program and alone, in turns. Exits 1 if the target is missed.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from random import Random
from unittest.mock import patch

import msgspec
from check_run import cpu_time
from inspect_speed import holds

from launchfit.commands.check.plan import Inputs, plan
from launchfit.commands.check.sources import Sources, gather_sources
from launchfit.evidence.source.compile.unit import Tools, Unit
from launchfit.evidence.source.host import worker
from launchfit.evidence.source.host.ir import host_ir
from launchfit.evidence.source.host.job import HostQuestion
from launchfit.evidence.source.host.linking import SymbolTable, symbol_table
from launchfit.evidence.source.host.plain import plain_ir
from launchfit.evidence.source.host.program import index_of_text
from launchfit.facts.provenance import Remarks
from launchfit.jobs.runner import Resources
from launchfit.jobs.session import open_runner

SHARE = 5


def read_plain_files(sources: Sources) -> list[bytes]:
    """With an empty cache."""
    with (
        tempfile.TemporaryDirectory() as cache,
        patch.dict(os.environ, LAUNCHFIT_CACHE=cache),
        open_runner(Resources(1)) as runner,
    ):
        tools = Tools(runner)
        return [runner.store.load(plain_ir(each, [], tools)) for each in sources.host]


def analyse(unit: Unit, ir: str, table: SymbolTable) -> None:
    question = HostQuestion(targets=list(unit.targets), system=unit.system)
    # The files of one column share their work, as in a check, but take none from the cache or the other.
    job = worker.HostJob(unit.file, ir, table, question, f"{os.getpid()} {table.is_alone}")
    assert unit.runner.run_module(worker.__name__, msgspec.msgpack.encode(job), []).output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build")
    parser.add_argument("-t", dest="targets", required=True)
    parser.add_argument("--cold", type=float, required=True)
    args = parser.parse_args()
    sources, texts, indexes = gather_sources((), args.build, ()), [], {}
    plain = cpu_time(lambda: texts.extend(read_plain_files(sources)))
    with open_runner(Resources(1)) as runner:
        units = plan(Inputs(sources=sources.found, targets=args.targets.split(",")), runner, Remarks())
        keys = {unit.file: host_ir(unit, {}).key for unit in units}
        keys |= {each.file: runner.store.store(text) for each, text in zip(sources.host, texts, strict=True)}
        indexing = cpu_time(
            lambda: indexes.update(
                {file: index_of_text(runner.store.load(key)) for file, key in keys.items()}
            )
        )
        tables = symbol_table(indexes, keys, is_whole=True), SymbolTable()
        sample = Random(0).sample(units, -(-len(units) // SHARE))
        times = [
            [cpu_time(partial(analyse, unit, keys[unit.file], each)) for each in tables] for unit in sample
        ]
    linked, alone = (sum(column) * len(units) / len(sample) for column in zip(*times, strict=True))
    print(f"CPU s: plain files {plain:.0f}, indexes {indexing:.0f}, analysis {linked:.0f}, alone {alone:.0f}")
    added = plain + indexing + linked - alone
    return int(not holds("percent that the whole program adds", 100 * added / (args.cold - added), most=15))


if __name__ == "__main__":
    sys.exit(main())
