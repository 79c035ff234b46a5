"""Selects the kernels to tune, and says why the others are left out."""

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
    """Returns the kernels that are asked for and ran."""
    every = [
        subject
        for subject in dict.fromkeys(subjects(checked.compilations, documents).values())
        if any(build.code.symbol for _, build in subject.builds())
    ]
    ran = {launch.name for launch in first.times} | {launch.kernel.name for launch in first.failed}
    files = {documents[file].path for file in given}
    asked = [subject for subject in every if os.path.realpath(subject.place.file) in files] or every
    if patterns:
        asked = []
        for pattern in patterns:
            fitting = [subject for subject in every if any(matches(pattern, name) for name in subject.names)]
            if not any(subject.names & ran for subject in fitting):
                none = f"no kernel matches; there are {_listed(every)}"
                what = f"{_listed(fitting)} never ran" if fitting else none
                notes.problems.append(Problem(None, f"--kernel {pattern}: {what}"))
            elif idle := [subject for subject in fitting if not subject.names & ran]:
                notes.notices.append(f"never ran: {_listed(idle)}")
            asked += fitting
    elif idle := [subject for subject in asked if not subject.names & ran]:
        notes.notices.append(f"never ran: {_listed(idle)}")
    return sorted(
        {subject for subject in asked if subject.names & ran},
        key=lambda subject: (subject.place, subject.name),
    )


def tunable_kernels(
    chosen: Sequence[Subject],
    gpu: Target,
    first: Timing,
    inputs: Inputs,
    resources: Resources,
    notes: Remarks,
) -> list[Tunable]:
    names = {name for subject in chosen for name in subject.names}
    files = {file for subject in chosen for file in subject.files}
    with open_runner(resources) as runner:
        units = plan(inputs.only(files), runner, Remarks())
        unpatched = runner.map_jobs(
            lambda unit: compile_one(unit, gpu, names.__contains__, digests=True), units
        )
    found = []
    for subject in chosen:
        try:
            if refused := next(
                (launch for launch in first.failed if launch.kernel.name in subject.names), None
            ):
                raise NoSafeEdit(
                    f"a launch of it fails as it is ({refused.error}); run `launchfit fix` first"
                )
            tunable = Tunable(subject, gpu, first)
            for compiled in (build for build in unpatched if build.unit.file in subject.files):
                tunable.unpatched |= outcome_in(compiled, subject)
            if not tunable.seen.keys() <= tunable.unpatched.keys():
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
    names = list(dict.fromkeys(kernel.name for kernel in kernels))
    return ", ".join(names[:_MOST_NAMED]) + and_more(len(names) - _MOST_NAMED) or "none"
