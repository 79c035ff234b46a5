"""A binary or a build has nothing that this GPU, or this driver, can load.

CUDA says "no kernel image is available for execution on the device" at the first launch, and HIP says
"invalid device function". Machine code loads only on its own major version, so a build with no PTX stops
at the newest GPU that it names. Every module of a library needs code that loads. A product that comes
with an Arm CPU, as a GB10 or a Jetson does, also needs host code for that CPU.

It is an error for a GPU that was asked for by name, and a note for any other, or where an alternative
library covers the GPU. It is a warning where the lack is not proved to matter: the library seems to pick
its kernels by GPU, or a part of it cannot be read.

From source, the build's `-arch`, `-gencode` or `--offload-arch` flags tell what each GPU loads. It is an
error for a named GPU that reaches a launch, if the build lists several architectures, and otherwise a note.
The other rules then judge a rebuild for that GPU. In a dry run it is an error, since the launch was made.

## Example

```sh
echo '__global__ void fill(int* out) { out[threadIdx.x] = 1; }' > fill.cu
nvcc -gencode arch=compute_86,code=sm_86 -c fill.cu
launchfit inspect fill.o -t sm_120
```

## Fix

Build for that GPU, or add PTX, which the driver compiles for any later one. `-arch` adds both.

```diff
-nvcc -gencode arch=compute_86,code=sm_86 -c fill.cu
+nvcc -arch=sm_86 -c fill.cu
```
"""

from collections.abc import Iterator

from launchfit.facts.kernel import Evidence, KernelFacts, NoImage
from launchfit.model.vendors import vendor_of
from launchfit.results.finding import Severity
from launchfit.rules import blame
from launchfit.rules.findings import brief
from launchfit.rules.rule import Objection, Rule
from launchfit.rules.shortfalls import NAME
from launchfit.targets import Target


def against_kernel(kernel: KernelFacts) -> Iterator[Objection]:
    for target in kernel.targets:
        lack, build = kernel.no_image.get(target.name), kernel.builds.get(target.name)
        if lack and lack.file:
            yield _of_a_binary(kernel, target, lack, lack.file)
        if not (lack and build and build.code.symbol and blame.may_run(kernel, build)):
            continue
        launches = list(kernel.launches_on(target))
        # A test that was not evaluated may keep a kernel from the GPUs that it is not built for.
        is_sure = not launches or any(not sizes.dispatch for _, sizes in launches)
        severity: Severity = "note" if not lack.is_meant_to_run else "error" if is_sure else "warning"
        yield Objection(
            rule=NAME,
            severity=severity,
            kernel=kernel,
            target=target,
            outcome="safe" if not lack.is_meant_to_run else "fails" if is_sure else "unknown",
            subject=f"the build for {', '.join(lack.images)}",
            says="has no code that loads",
            reason="all else is judged as a rebuild for that GPU would compile it",
            doubt="the host may never launch it there" if severity == "warning" else None,
            help=f"add {vendor_of(target).build_flag(target)}",
        )


def _of_a_binary(kernel: KernelFacts, target: Target, lack: NoImage, file: str) -> Objection:
    return Objection(
        rule=NAME,
        severity="error",
        kernel=kernel,
        target=target,
        outcome="fails",
        subject=file.rpartition("/")[2],
        says="has no code that loads",
        reason=f"the module with {brief(kernel.name)} is built for {', '.join(lack.images)}",
        help=f"use a build made with {vendor_of(target).build_flag(target)}",
    )


RULE = Rule(name=NAME, manual=__doc__, needs=Evidence.LAUNCHES, against_kernel=against_kernel)
