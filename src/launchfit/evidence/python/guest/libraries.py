"""The Python libraries that a dry run knows. Each needs this one record, and at most one module of hooks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

_SMALLER_TILES = "use smaller tiles on this GPU"


@dataclass(frozen=True)
class Library:
    name: str
    packages: tuple[str, ...]
    """The packages whose frames are not the user's."""
    hooks: Mapping[str, str] = field(default_factory=dict)
    """Maps a module to the `module:function` of this package that is called after its import."""
    caches: tuple[str, ...] = ()
    """The variables that name its caches, which start empty so that every kernel is compiled for the target.
    """
    variables: Mapping[str, str] = field(default_factory=dict)
    hides_launches: bool = False
    """True if it has CUDA's runtime linked in, so that only its hooks see its launches."""
    advice: Mapping[str, str] = field(default_factory=dict)
    """Maps a rule to the advice that replaces the rule's own, which is written for C++."""


LIBRARIES = (
    Library(
        "PyTorch",
        ("torch", "functorch"),
        {"torch": "pytorch:install"},
        advice={
            "grid-dims": "the kernel is PyTorch's own: pass the long side in parts, or use another operator",
            "no-image": "install a build of PyTorch that supports this GPU",
        },
    ),
    Library(
        "Inductor",
        (),
        {"torch._inductor.runtime.triton_heuristics": "inductor:install"},
        caches=("TORCHINDUCTOR_CACHE_DIR",),
        # Its hooks must see each compile, and a pool of workers would import PyTorch again.
        variables={"TORCHINDUCTOR_COMPILE_THREADS": "1"},
        advice={"shared-memory": _SMALLER_TILES},
    ),
    Library(
        "Triton",
        ("triton",),
        {"triton": "triton:install"},
        caches=("TRITON_CACHE_DIR",),
        variables={"TRITON_CACHE_MANAGER": "triton.runtime.cache:FileCacheManager", "TRITON_INTERPRET": "0"},
        advice={
            "shared-memory": _SMALLER_TILES,
            "block-dims": "lower num_warps on this GPU",
            "registers": "lower maxnreg or num_warps",
            "unsupported-instruction": "choose by GPU in the host code, and give the others a fallback",
        },
    ),
    Library(
        "CuPy",
        ("cupy", "cupy_backends"),
        {"cupy": "cupy:install"},
        caches=("CUPY_CACHE_DIR",),
        hides_launches=True,
        advice={
            "shared-memory": "set max_dynamic_shared_size_bytes, to no more than MaxSharedMemoryPerBlockOptin"
        },
    ),
    Library(
        "Numba",
        ("numba", "numba_cuda"),
        {"numba.cuda": "numba:install"},
        caches=("NUMBA_CACHE_DIR",),
        advice={
            "shared-memory": "use smaller tiles: Numba does not opt in to more",
            "registers": "pass launch_bounds or max_registers to cuda.jit, or launch smaller blocks",
        },
    ),
    Library(
        "Warp",
        ("warp",),
        {"warp": "warp:install"},
        caches=("WARP_CACHE_PATH",),
        hides_launches=True,
        advice={
            "shared-memory": _SMALLER_TILES,
            "registers": "pass launch_bounds to warp.kernel, or lower block_dim",
        },
    ),
    Library(
        "TileLang",
        ("tilelang", "tvm", "tvm_ffi"),
        {"tilelang.jit.kernel": "tilelang:install"},
        caches=("TILELANG_CACHE_DIR",),
        advice={"shared-memory": "use fewer stages or smaller tiles on this GPU"},
    ),
    Library(
        "CuTe DSL",
        ("cutlass",),
        {"cutlass.base_dsl.dsl": "cute:install"},
        caches=("CUTE_DSL_CACHE_DIR",),
        advice={"shared-memory": "use fewer stages or smaller tiles on this GPU"},
    ),
    Library("Helion", ("helion",), {"helion.runtime.kernel": "helion:install"}, caches=("HELION_CACHE_DIR",)),
    Library(
        "JAX",
        ("jax", "jaxlib", "jax_cuda12_plugin", "jax_cuda13_plugin"),
        {"jax._src.hardware_utils": "jax:install"},
        # It would take three quarters of any GPU at once, which would hide its real peak.
        variables={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
    ),
    Library("cuda-python", ("cuda",), {"cuda.bindings.runtime": "bindings:install"}),
    Library("NumPy", ("numpy",)),
    Library("unittest", (), {"unittest": "assertions:install"}),
    Library(
        "pytest",
        ("_pytest", "pytest", "pluggy", "xdist", "execnet"),
        {"_pytest.config": "pytest_hooks:install"},
    ),
)

KNOWN_PACKAGES = frozenset(package for library in LIBRARIES for package in library.packages)
HOOKED_PACKAGES = frozenset(
    package for library in LIBRARIES if library.hides_launches for package in library.packages
)
