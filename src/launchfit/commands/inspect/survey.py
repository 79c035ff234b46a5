"""Reads the kernels that a request needs, and adds them and their findings to its report."""

from collections.abc import Sequence

from msgspec.structs import replace

from launchfit.commands.inspect.compare import compared
from launchfit.commands.inspect.kernels import Listed, kernel_records, listed_images
from launchfit.commands.inspect.request import SHORT_LIST, InspectRequest
from launchfit.cpp.names import matches
from launchfit.evidence.binary.launches import KnownLaunches
from launchfit.evidence.binary.library import Image
from launchfit.evidence.binary.load import load
from launchfit.evidence.binary.plan import LoadPlan
from launchfit.evidence.binary.risks import find_risks, is_worth_comparing, running
from launchfit.evidence.binary.symbols import Symbols
from launchfit.facts.provenance import Problem, Remarks
from launchfit.facts.risks import Risks, Survey
from launchfit.jobs.threads import thread_map
from launchfit.results.inspection import Inspection
from launchfit.results.report import LaunchRecord
from launchfit.rules.differences import fold
from launchfit.rules.engine import judge_kernel, judge_survey
from launchfit.rules.findings import fold_objections
from launchfit.rules.records import merge_launches
from launchfit.rules.rule import Objection

_MANY_IMAGES = 256


def add_kernels(
    report: Inspection, plans: Sequence[LoadPlan], request: InspectRequest, jobs: int
) -> tuple[Inspection, Risks]:
    places = [(plan, index) for plan in plans for index in range(len(plan.library.modules))]
    symbols, remarks = Symbols(), Remarks(list(report.problems), list(report.notices))
    wanted = symbols.matcher(request.kernels) if request.kernels else None
    if request.jit:
        from launchfit.evidence.binary.jit import compile_ptx

        report = replace(report, compilers=compile_ptx(plans, wanted, request.jobs, remarks))
    brief = _needs_only_ceilings(plans, request)
    listed = thread_map(lambda place: _read(*place, request, brief), places, jobs)

    tables = [image.contents.kernels for _, _, images in listed for image in images if image.contents]
    count = sum(sum(map(wanted, table)) if wanted else len(table) for table in tables)
    risks = find_risks(plans, wanted, count)
    known = KnownLaunches(request.blocks, symbols)
    objections, launches = list[Objection](), list[LaunchRecord]()
    for judgement in map(judge_kernel, known.kernels(plans, wanted)):
        objections += judgement.objections
        launches += (launch.record for launch in judgement.launches)
    remarks.problems += (
        Problem(None, f"--block: no kernel that loads on these GPUs matches {glob!r}")
        for glob in known.unused
    )
    if request.kernels and not count:
        patterns = " or ".join(map(repr, request.kernels))
        remarks.problems.append(
            Problem(None, f"--kernel: no kernel for these GPUs matches {patterns}; try '*PART*'")
        )
    survey = Survey(targets=report.targets, drops=risks.drops, name_of=symbols.name_of)
    if request.listing or (count <= SHORT_LIST and not brief):
        survey = replace(survey, stubs=risks.stubs)
        report = replace(report, kernels=tuple(kernel_records(listed, symbols, wanted)))
    if request.compare:
        rows = compared(plans, request.compare, symbols.name_of, request.blocks)
        rows = (
            row
            for row in rows
            if row.topic == "image"
            or not request.kernels
            or any(matches(glob, row.subject) for glob in request.kernels)
        )
        report = replace(report, compared_with=request.compare, differences=fold(rows, report.targets))
    return replace(
        report,
        findings=(*report.findings, *fold_objections(objections, report.targets), *judge_survey(survey)),
        launches=tuple(merge_launches(launches)),
        problems=tuple(remarks.problems),
        notices=(*remarks.notices, *_unlinked(listed)),
    ), risks


def _needs_only_ceilings(plans: Sequence[LoadPlan], request: InspectRequest) -> bool:
    """Returns whether ceilings are enough, as they are for the default view of a large input."""
    modules = [module for plan in plans for module in plan.library.modules]
    if (
        request.listing
        or request.kernels
        or request.blocks
        or request.compare
        or any(module.launch for module in modules)
    ):
        return False
    return sum(len(module.images) for module in modules) > _MANY_IMAGES


def _read(plan: LoadPlan, index: int, request: InspectRequest, brief: bool) -> Listed:
    module = plan.library.modules[index]
    images = listed_images(plan, index, narrowed=bool(request.targets))
    judged: list[Image] = [image for _, _, image in running(plan, index)] if request.blocks else []
    load(plan.library, module, dict.fromkeys(images + judged), ceilings_only=brief)
    if request.targets and is_worth_comparing(plan, index):
        others = [image for image in module.images if not image.code.portable]
        load(plan.library, module, others, ceilings_only=brief)
    return plan, module, images


def _unlinked(listed: Sequence[Listed]) -> list[str]:
    files = {
        plan.library.file: None
        for plan, _, images in listed
        if any(image.contents and not image.contents.linked for image in images)
    }
    return [
        f"{file}: it has device code that is not linked yet; linking may raise its figures" for file in files
    ]
