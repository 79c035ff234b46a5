"""Proposes the bounds that mend a kernel's faults."""

from collections.abc import Iterator, Sequence

from launchfit.cpp.lexer import words
from launchfit.cpp.source import NoSafeEdit, shown
from launchfit.facts.kernel import Build
from launchfit.model.judge import max_threads, register_cap
from launchfit.model.vendors import vendor_of
from launchfit.remedy import min_blocks
from launchfit.remedy.draft import Draft, FaultyBuilds
from launchfit.remedy.min_blocks import Override
from launchfit.remedy.proposal import Proposal
from launchfit.remedy.subjects import Subject
from launchfit.remedy.threads import BlockSize, evidence, spellings
from launchfit.rules.catalog.bound_redeclared import conflict
from launchfit.rules.rule import Objection

_SIZE_RULES = ("registers", "exceeds-bound", "spills")


class NoEvidence(NoSafeEdit):
    """The error for a kernel whose block sizes are not known."""


def is_mendable(fault: Objection) -> bool:
    """Says whether a bound can mend the fault. Notes are left alone, except for those on registers."""
    build = fault.kernel.builds.get(fault.target.name)
    if (
        build is None
        or build.code.required_block
        or not all(declaration.is_kernel for declaration in build.declarations)
    ):
        return False
    if fault.rule == "bound-ignored":
        return fault.severity != "note" and (min_blocks.is_discarded(build) or _is_too_wide(build))
    rules = (*_SIZE_RULES, "bound-dropped", "bound-redeclared", "bound-hip-meaning")
    return fault.rule == "registers" or (fault.rule in rules and fault.severity != "note")


def proposals(subject: Subject, faults: Sequence[Objection], unread: Sequence[str]) -> Iterator[Proposal]:
    """Yields the bounds to try, best first. `unread` lists the given files whose launches are not known."""
    broken, failure, seen = _classified(faults), None, set()
    try:
        heads = subject.heads
    except NoSafeEdit as error:
        raise _with_manual_advice(error, subject, broken) from None
    for threads, looser in _choices(subject, broken, unread):
        for overrides, cautious in _overrides(subject, broken, threads):
            try:
                draft = Draft(subject, broken, threads, overrides)
                splices = tuple(dict.fromkeys(splice for head in heads for splice in draft.splices(head)))
            except NoSafeEdit as error:
                failure = failure or error
                continue
            if splices and (splices, cautious or looser) not in seen:
                seen.add((splices, cautious or looser))
                yield Proposal(
                    splices=splices,
                    action="; ".join(draft.actions),
                    notes=(evidence(subject),) if threads else (),
                    warnings=tuple(_body_warnings(subject, broken)),
                    sizes_bound=threads is not None,
                    must_not_spill=cautious or looser,
                )
    if not seen:
        nothing = NoSafeEdit("no single bound suits all of its instantiations and targets better than it has")
        raise _with_manual_advice(failure or nothing, subject, broken)


def _classified(faults: Sequence[Objection]) -> FaultyBuilds:
    broken = FaultyBuilds()
    for fault in faults:
        build = fault.kernel.builds[fault.target.name]
        if fault.rule == "bound-redeclared":
            broken.redeclared.append(build)
        elif fault.rule in (*_SIZE_RULES, "bound-dropped") or _is_too_wide(build):
            overridden = build.written and conflict(build) and build.launch_bound != build.written.values[0]
            by_size = broken.missized if build.written else broken.unbounded
            (broken.redeclared if overridden else by_size).append(build)
        else:
            (broken.misread if vendor_of(build.target).bound_counts_waves else broken.discarded).append(build)
    return broken


def _is_too_wide(build: Build) -> bool:
    return bool(build.written) and (build.code.launch_bound or 0) > build.target.max_threads_per_block


def _choices(
    subject: Subject, broken: FaultyBuilds, unread: Sequence[str]
) -> Iterator[tuple[BlockSize | None, bool]]:
    """Yields each first argument to try, with whether a later one may spill less.

    None keeps the sizes that are written.
    """
    keeps = not broken.missized and (any(head.spots for head in subject.heads) or not broken.unbounded)
    may_be_loose = bool(broken.unbounded) and subject.need.is_known
    if keeps:
        yield None, may_be_loose
    if broken.unbounded or broken.missized or broken.redeclared:
        for build in broken.unbounded:
            _require_no_conflicting_attribute(subject, build)
        yield from ((size, False) for size in spellings(subject, _needs(subject, unread)))
    if keeps and may_be_loose:
        yield None, False


def _needs(subject: Subject, unread: Sequence[str]) -> dict[str, int]:
    """Maps each instantiation to the block that its bound must allow.

    Where a launch is not known, a bound is safe only if it refuses nothing that launches today.
    """
    need, name = subject.need, subject.name.rpartition("::")[2]
    shared = subject.place.file not in subject.files
    doubts = [file for file in unread if shared or name in subject.documents[file].code]
    doubts = [file for file in doubts if file not in subject.files and not need.given]
    if need.is_known and not doubts:
        return need.threads
    unpatched = (
        max_threads(build.usage.kernel, build.target)
        if build.usage
        else build.launch_bound or build.target.max_threads_per_block
        for _, build in subject.builds()
    )
    if need.most >= max(unpatched):
        return dict.fromkeys(subject.names, need.most)
    if need.is_known:
        raise NoSafeEdit(f"{shown(doubts[0])} could not be read, and may launch it with a larger block")
    site = need.open[0][1] if need.open else None
    where = (
        f"nothing limits the block at {shown(site.place.file)}:{site.place.line}"
        if site
        else "it is never launched"
    )
    raise NoEvidence(
        (site and site.unread) or where,
        f"give its largest block with --block {name}=N, or a recording with --launches",
    )


def _require_no_conflicting_attribute(subject: Subject, build: Build) -> None:
    if build.code.register_limit:
        most = subject.need.most if subject.need.is_known else 0
        cap = f"{register_cap(most, build.target)} registers" if most else "what its largest block leaves"
        raise NoSafeEdit("it has __maxnreg__, which rules out a bound", f"lower __maxnreg__ to {cap}")
    for written in (attribute for declaration in build.declarations for attribute in declaration.written):
        if written.spelling == "amdgpu_flat_work_group_size":
            raise NoSafeEdit(f"its size comes from {written}", "raise that attribute to its largest block")


def _overrides(
    subject: Subject, broken: FaultyBuilds, threads: BlockSize | None
) -> Iterator[tuple[list[Override], bool]]:
    """Yields each list of second arguments to try, with whether a later one may spill less."""
    every = [build for _, build in subject.builds()]
    amd = [min_blocks.as_waves(broken.misread, every)] if broken.misread else []
    if broken.missized and threads:
        most = max(threads.values.values())
        blocks = min_blocks.rescaled(
            (build, threads.values.get(name, most)) for name, build in subject.builds()
        )
        yield [*amd, Override(None, str(blocks), ())] if blocks else amd, False
    elif broken.discarded:
        capped = min_blocks.capped(broken.discarded, every)
        yield [*amd, *capped], True
        # With no second argument, those targets get the code that they have today.
        yield [*amd, *(override._replace(formula="") for override in capped)], False
    else:
        yield amd, False


def _body_warnings(subject: Subject, broken: FaultyBuilds) -> Iterator[str]:
    """Yields a warning if the body uses the old bound's constant, since it may suit no larger block."""
    if any((build.launch_bound or 0) < subject.need.most for build in broken.missized):
        for head in (head for head in subject.heads if head.declaration.is_definition):
            end = head.document.line(head.declaration.last_line).end
            old = words(" ".join(spot.argument(0) or "" for spot in head.spots))
            if used := sorted(old & words(head.document.code[head.parameters : end])):
                yield f"its body uses {used[0]} of the old bound; if it needs that block, mend the launch"


def _with_manual_advice(error: NoSafeEdit, subject: Subject, broken: FaultyBuilds) -> NoSafeEdit:
    """Returns the error with the bound to write added to its help, if that only names a place."""
    if not (error.help and error.help.startswith(("in ", "where "))):
        return error
    if not (broken.unbounded or broken.missized):
        return NoSafeEdit(error.reason)
    threads = subject.need.most if subject.need.is_known else "N"
    return NoSafeEdit(error.reason, f"write __launch_bounds__({threads}) {error.help}")
