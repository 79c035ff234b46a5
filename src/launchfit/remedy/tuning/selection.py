"""The kernels to tune, and why the others are not."""

import os
from collections.abc import Sequence

from launchfit.commands.check.plan import Inputs, plan
from launchfit.commands.check.run import Checked
from launchfit.cpp.names import matches
from launchfit.cpp.source import NoSafeEdit, SourceFiles
from launchfit.evidence.run.timing import Timing
from launchfit.facts.provenance import Problem, Remarks
from launchfit.jobs.runner import Resources
from launchfit.jobs.session import open_runner
from launchfit.remedy.compiler import compile_one
from launchfit.remedy.patch import require_writable
from launchfit.remedy.subjects import Subject, subjects
from launchfit.remedy.tuning.candidates import Tunable, outcome_in
from launchfit.report.phrases import and_more
from launchfit.targets import Target

_MOST_NAMED = 12


def chosen_kernels(
    given: Sequence[str],
    patterns: Sequence[str],
    checked: Checked,
    documents: SourceFiles,
    first: Timing,
    notes: Remarks,
) -> list[Subject]:
    """The kernels that are asked for and ran."""
    every = [
        each
        for each in dict.fromkeys(subjects(checked.compilations, documents).values())
        if any(b.code.symbol for _, b in each.builds())
    ]
    ran = {each.name for each in first.times} | {each.kernel.name for each in first.failed}
    files = {documents[file].path for file in given}
    asked = [each for each in every if os.path.realpath(each.place.file) in files] or every
    if patterns:
        asked = []
        for pattern in patterns:
            fitting = [each for each in every if any(matches(pattern, name) for name in each.names)]
            if not any(each.names & ran for each in fitting):
                none = f"no kernel matches; there are {_listed(every)}"
                what = f"{_listed(fitting)} never ran" if fitting else none
                notes.problems.append(Problem(None, f"--kernel {pattern}: {what}"))
            elif idle := [each for each in fitting if not each.names & ran]:
                notes.notices.append(f"never ran: {_listed(idle)}")
            asked += fitting
    elif idle := [each for each in asked if not each.names & ran]:
        notes.notices.append(f"never ran: {_listed(idle)}")
    return sorted({each for each in asked if each.names & ran}, key=lambda each: (each.place, each.name))


def tunable_kernels(
    chosen: Sequence[Subject],
    gpu: Target,
    first: Timing,
    inputs: Inputs,
    resources: Resources,
    notes: Remarks,
) -> list[Tunable]:
    names = {name for each in chosen for name in each.names}
    files = {file for each in chosen for file in each.files}
    with open_runner(resources) as runner:
        units = plan(inputs.only(files), runner, Remarks())
        today = runner.map_jobs(lambda unit: compile_one(unit, gpu, names.__contains__, digests=True), units)
    found = []
    for subject in chosen:
        try:
            if refused := next((each for each in first.failed if each.kernel.name in subject.names), None):
                raise NoSafeEdit(
                    f"a launch of it fails as it is ({refused.error}); run `launchfit fix` first"
                )
            tunable = Tunable(subject, gpu, first)
            for compiled in (each for each in today if each.unit.file in subject.files):
                tunable.today |= outcome_in(compiled, subject)
            if not tunable.seen.keys() <= tunable.today.keys():
                raise NoSafeEdit("its registers are assigned only when the program is linked")
            if any(build.code.required_block for build in tunable.builds):
                raise NoSafeEdit("it requires one block shape, which rules out a bound")
            require_writable(splice.document for splice in tunable.splices(""))
        except NoSafeEdit as error:
            notes.notices.append(f"{subject.name} is not tuned: {error.reason}")
            continue
        found.append(tunable)
        if not tunable.is_as_predicted:
            notes.notices.append(
                f"{subject.name} takes other registers in the program than in launchfit's compile, "
                "so candidates may be missed; give the build's flags with -p or --cuda-flags"
            )
    return found


def _listed(kernels: Sequence[Subject]) -> str:
    names = list(dict.fromkeys(each.name for each in kernels))
    return ", ".join(names[:_MOST_NAMED]) + and_more(len(names) - _MOST_NAMED) or "none"
