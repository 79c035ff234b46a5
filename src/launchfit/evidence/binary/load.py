"""Unpacks code objects and reads their kernels."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from launchfit.evidence.binary import amdgpu, cubin, ptx, spirv
from launchfit.evidence.binary.library import Image, Library, Module
from launchfit.evidence.binary.limits import Damaged
from launchfit.evidence.binary.packing import Buffer, Payload
from launchfit.model.code import Code, Contents


def load(library: Library, module: Module, images: Iterable[Image], *, ceilings_only: bool = False) -> None:
    """Fills in the images' contents, once. What cannot be read is recorded in the library."""
    waiting = [image for image in images if image.contents is None and not image.unreadable]
    for payload, group in groupby(waiting, key=lambda image: image.payload):
        if payload is not None:
            _load_payload(
                library, module, payload, sorted(group, key=lambda image: image.start), ceilings_only
            )


def _load_payload(
    library: Library, module: Module, payload: Payload, images: Sequence[Image], ceilings_only: bool
) -> None:
    try:
        buffers = payload.unpack([(image.start, image.size) for image in images])
        for image, data in zip(images, buffers, strict=True):
            try:
                image.contents = _read(image.code, data, image.size, ceilings_only)
            except Damaged as error:
                offset = payload.offset + (image.start if payload.codec == "stored" else 0)
                reason = f"in the {image.code.architecture} code that starts here, {error}"
                library.add_problem(module.file, Damaged(reason, offset))
            else:
                if image.contents is None:
                    library.unread["bitcode or a code object before version 3"] += 1
    except Damaged as error:
        library.add_problem(module.file, error)
    except (MemoryError, OSError):
        library.add_problem(
            module.file, Damaged("there is not enough memory to unpack this code", payload.offset)
        )
    for image in images:
        image.unreadable = image.contents is None


def _read(code: Code, data: Buffer, size: int, ceilings_only: bool) -> Contents | None:
    if code.vendor == "nvidia":
        return ptx.read(data, size) if code.portable else cubin.read(data, size, ceilings_only=ceilings_only)
    return spirv.read(data, size) if code.portable else amdgpu.read(data, size, code.architecture)
