"""Extracts the context of an error from a pasted text: the GPU, the framework, the files and the kernel."""

import re
from functools import cache, cached_property

from launchfit.cpp.names import demangle, short_name
from launchfit.targets import Target, known_targets
from launchfit.targets.known import known_target

_COLOUR_OR_BORDER = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\u2500-\u257f]")
_CAPABILITY = re.compile(
    r"(?:(?:CUDA|compute) capability|compute_cap)(?: \(CC\))?:? (?:sm_)?(\d\d?)\.?(\d)\b", re.IGNORECASE
)
_GFX = re.compile(r"\bgfx[0-9a-f]{3,4}\b")
_AMD = re.compile(
    r"\bhip[A-Z_]|\bHIP\b|\b(?i:rocm|rocblas|amdgpu)|amdgcn|\bHSA_|\bgfx\d"
    r"|local memory \(\d+\) exceeds|not supported on this GPU"
)
_GPU_WORDS = re.compile(
    r"(?i:cuda|cupy|triton|numba|\bgpu|nvrtc|\.cu\b|kernels? launch|launch kernel)|\bcu[A-Z]"
)
_PATH = r"(?<![\w./\\~+-])(?:[A-Za-z]:)?[\w./\\~][\w./\\~+-]{0,300}"
_SOURCE = re.compile(_PATH + r"\.(?:cu|cuh|hip)\b(?![.\w]*\w)")
_FRAME = re.compile(r'File "([^"]{1,300}\.py)", line (\d+)|(?:File )?(' + _PATH + r"\.py):(\d+)")
_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages(?=[/\\])")
_NOT_OWN = re.compile(
    r"-packages[/\\]|[/\\]lib[/\\]python|torchinductor|[/\\](?:triton|torch|cupy|numba)[/\\]"
)
_MANGLED = re.compile(r"\b_Z\w{3,4000}")
_SHORTEST_WITHOUT_BRAND = 4


class Message:
    def __init__(self, pasted: str) -> None:
        # Terminals and trackers break lines anywhere.
        self.text = " ".join(_COLOUR_OR_BORDER.sub(" ", pasted).split())

    def has(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.text, re.IGNORECASE))

    @cached_property
    def on_amd(self) -> bool:
        return bool(_AMD.search(self.text))

    @property
    def is_about_a_gpu(self) -> bool:
        return self.on_amd or bool(_GPU_WORDS.search(self.text))

    @cached_property
    def architecture(self) -> str | None:
        """The architecture of the GPU that the error happened on, which launchfit may not know."""
        if capability := _CAPABILITY.search(self.text):
            return f"sm_{capability[1]}{capability[2]}"
        if product := _product_pattern().search(self.text):
            return _products()[product[0].replace(" ", "")].name
        processors = set(_GFX.findall(self.text))
        return processors.pop() if len(processors) == 1 else None

    @property
    def gpu(self) -> Target | None:
        return known_target(self.architecture)

    @cached_property
    def framework(self) -> str | None:
        """The framework that compiled the kernel as the program ran."""
        marks = {
            "Triton": r"triton|Hardware limit",
            "Numba": "numba|CudaAPIError",
            "CuPy": "cupy|CUDADriverError",
            "JAX": r"XlaRuntimeError|JaxRuntimeError|\bjax(lib)?[./]",
            "Warp": r"\bWarp (CUDA )?error|[/\\]warp[/\\]",
        }
        last = {
            name: [match.end() for match in re.finditer(mark, self.text, re.I)]
            for name, mark in marks.items()
        }
        return max((name for name in last if last[name]), key=lambda name: last[name][-1], default=None)

    @cached_property
    def frames(self) -> list[tuple[str, int]]:
        """The file and line of each frame of a Python traceback, outermost first."""
        return [
            (match[1] or match[3], int((match[2] or match[4])[:9])) for match in _FRAME.finditer(self.text)
        ]

    @property
    def own_frames(self) -> list[tuple[str, int]]:
        return [frame for frame in self.frames if not _NOT_OWN.search(frame[0])]

    @property
    def is_python(self) -> bool:
        return bool(self.frames or self.framework) or self.has(r"RuntimeError|torch|Traceback")

    @property
    def site_packages(self) -> str | None:
        ends = ((file, _INSTALLED.search(file)) for file, _ in reversed(self.frames))
        return next((file[: end.end()] for file, end in ends if end), None)

    @property
    def source_file(self) -> str | None:
        """The source file that the text names. One in a traceback is a library's, and so is ignored."""
        found = None if self.is_python else _SOURCE.search(self.text)
        return found[0] if found else None

    @property
    def kernel(self) -> str | None:
        found = _MANGLED.search(self.text)
        return short_name(demangle(found[0])) if found else None


@cache
def _products() -> dict[str, Target]:
    return {product.replace(" ", ""): target for target in known_targets() for product in target.products}


@cache
def _product_pattern() -> re.Pattern[str]:
    """Returns a pattern for the names of products. One as short as T4 needs its maker's name before it."""
    names = sorted(
        (product for target in known_targets() for product in target.products), key=len, reverse=True
    )
    spelt = [
        re.escape(name).replace(r"\ ", " ?")
        if len(name) >= _SHORTEST_WITHOUT_BRAND
        else f"(?:(?<=NVIDIA )|(?<=Tesla )){re.escape(name)}"
        for name in names
    ]
    return re.compile(rf"\b(?:{'|'.join(spelt)})(?![0-9A-Za-z])")
