"""The types that describe a target. Their constraints also validate users' target files."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1, le=2**32)]
Size = Annotated[int, Meta(ge=0, le=2**32)]
Version = Annotated[str, Meta(pattern=r"^[0-9]{1,3}\.[0-9]{1,3}$")]
Support = Literal["native", "emulated"]


class MmaOperation(Struct, frozen=True, forbid_unknown_fields=True):
    """One matrix multiply-accumulate."""

    instruction: str
    shape: str
    """The sizes M by N by K, as `16x8x16`. A letter stands for a size that varies."""
    input: str
    accumulator: str
    support: Support


class Feature(Struct, frozen=True):
    """A group of instructions that only some targets have."""

    name: str
    description: str
    pattern: str
    """A regular expression that matches a PTX instruction's whole dotted name, or a whole AMD mnemonic."""


class Variant(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The fields of a target that an `a` or `f` suffix changes."""

    min_ptx: Version
    first_cuda: Version
    features: dict[str, Support] = {}


class Target(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One GPU architecture. Sizes are in bytes. On AMD, an SM is a CU, or a WGP on RDNA."""

    name: str
    base: str
    suffix: Literal["", "a", "f"]
    vendor: str
    family: str
    products: tuple[str, ...] = ()
    checked_by_default: bool = True
    """False for a GPU that is judged only when it is asked for, or a build names it."""
    compute_capability: tuple[Size, Size]
    warp_size: Literal[32, 64]
    wave_sizes: tuple[Literal[32, 64], ...] = ()
    """The wave sizes that an AMD kernel can be built for."""
    max_threads_per_block: Annotated[int, Meta(ge=64, le=65536)]
    max_block_dims: tuple[Count, Count, Count]
    max_grid_dims: tuple[Count, Count, Count]
    max_threads_per_sm: Count
    max_blocks_per_sm: Count
    registers_per_sm: Count
    registers_per_block: Count
    max_registers_per_thread: Count
    register_granule: Count
    """The unit in which a warp's registers are allocated."""
    sub_partitions: Count
    """The number of register files in an SM, or of SIMDs on AMD."""
    agprs: Literal["none", "separate", "unified"] = "none"
    waves_by_sgprs: tuple[tuple[Count, Count], ...] = ()
    """AMD's table of (most SGPRs, waves per SIMD that they allow), in rising order of SGPRs."""
    max_scratch_per_wave: Count | None = None
    """AMD's limit on the private memory of all the threads of a wave."""
    smem_per_sm: Count
    default_smem_per_block: Count
    max_smem_per_block: Count
    """The limit for a kernel that has opted in to more than the default."""
    reserved_smem_per_block: Size
    smem_granule: Count
    smem_carveouts_kib: tuple[Size, ...] = ()
    barriers_per_sm: Count
    max_cluster_size: Size
    """The portable limit; 0 where there are no clusters."""
    max_large_cluster_size: Size
    """The limit with `cudaFuncAttributeNonPortableClusterSizeAllowed`."""
    cooperative_launch: bool = True
    min_ptx: Version | None = None
    first_cuda: Version | None = None
    last_cuda: Version | None = None
    variants: dict[Literal["a", "f"], Variant] = {}
    mma: tuple[MmaOperation, ...] = ()
    features: dict[str, Support] = {}
    evidence: Literal["hardware", "documents"] = "documents"
    sources: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<Target {self.name}>"


class Selection(Struct, frozen=True):
    """A target, and whether it was asked for by its own name or only as part of a group."""

    target: Target
    named: bool
