"""Joins a recording's lines into a run. `record` feeds it as they are written, and `replay` from the file."""

from collections import Counter
from collections.abc import Iterable

from launchfit.cpp.names import demangle
from launchfit.evidence.run import lines
from launchfit.evidence.run.run import CUT_OFF, LoadedCode, Run, RunKernel, RunLaunch
from launchfit.model.launch import Launch

KIND = "launchfit recording"


class Recording:
    def __init__(self) -> None:
        self.processes: list[str] = []
        self.launch_lines: Counter[str] = Counter()
        self._run = Run(KIND)
        self._code: dict[tuple[str, int], LoadedCode] = {}
        self._kernels: dict[tuple[str, int], RunKernel] = {}
        self._launches: dict[tuple[str, int], RunLaunch] = {}
        self._counts: dict[str, list[int]] = {}
        self._ended = False
        self._damaged = 0

    def feed(self, text: str) -> RunLaunch | None:
        """Takes one line, and returns the launch if it is one."""
        if not text.strip():
            return None
        match line := lines.decode_line(text):
            case lines.ProcessLine():
                self.processes.append(line.process)
            case lines.CodeLine():
                self._code[line.process, line.id] = LoadedCode(line.data, line.max_registers)
            case lines.SourceLine() if line not in self._run.sources:
                self._run.sources.append(line)
            case lines.KernelLine():
                self._kernels[line.process, line.id] = self._kernel(line)
            case lines.LaunchLine() if kernel := self._kernels.get((line.process, line.kernel)):
                self.launch_lines[line.process] += 1
                launch = self._launches[line.process, line.id] = _launch(line, kernel)
                return launch
            case lines.CountsLine():
                self._counts[line.process] = line.counts
            case lines.NoticeLine():
                self._run.warn(line.message)
            case lines.EndLine():
                self._ended = True
            case None | lines.LaunchLine():
                self._damaged += 1
        return None

    def finish(self) -> Run:
        for (process, index), launch in self._launches.items():
            counts = self._counts.get(process, [])
            self._run.add(launch, counts[index] if 0 <= index < len(counts) else 1)
        if not self._ended:
            self._run.warn(CUT_OFF)
        if self._damaged:
            self._run.warn(f"damaged lines were skipped ({self._damaged:,}); launches may be missing")
        return self._run

    def _kernel(self, line: lines.KernelLine) -> RunKernel:
        if line.gpu_name:
            self._run.products[line.gpu_name] = None
        return RunKernel(
            name=demangle(line.symbol),
            symbol=line.symbol,
            library=line.library or None,
            run_time=line.run_time,
            code=tuple(code for index in line.code if (code := self._code.get((line.process, index)))),
            gpu=line.gpu,
            registers=line.registers,
            static_smem=line.static_smem,
            stack=line.stack,
            max_threads=line.max_threads,
            required_cluster=line.required_cluster,
        )


def read_recording(texts: Iterable[str]) -> Run:
    recording = Recording()
    for text in texts:
        recording.feed(text)
    return recording.finish()


def _launch(line: lines.LaunchLine, kernel: RunKernel) -> RunLaunch:
    return RunLaunch(
        kernel=kernel,
        sizes=Launch(
            line.block, line.grid, line.dynamic_smem, line.smem_opt_in, line.cluster, line.large_clusters
        ),
        error=line.error,
        cooperative=line.cooperative,
        asked_limit=line.asked_limit,
    )
