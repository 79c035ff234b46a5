"""Recognises the kernels of libraries such as cuBLAS, which choose other kernels and sizes on each GPU."""

import re

from launchfit.evidence.run.run import RunKernel

CUB = "CUB"
"""CUB's name. It is compiled into its user's library, but picks its sizes by GPU like the others."""

LIBRARIES = {
    "libcublas": "cuBLAS",
    "libcudnn": "cuDNN",
    "libcufft": "cuFFT",
    "libcurand": "cuRAND",
    "libcusolver": "cuSOLVER",
    "libcusparse": "cuSPARSE",
    "libcudss": "cuDSS",
    "libcutensor": "cuTENSOR",
    "libcustatevec": "cuStateVec",
    "libnccl": "NCCL",
    "libnpp": "NPP",
    "libnvinfer": "TensorRT",
    "libnvjpeg": "nvJPEG",
    "libnvshmem": "NVSHMEM",
    "librocblas": "rocBLAS",
    "libhipblaslt": "hipBLASLt",
    "libMIOpen": "MIOpen",
    "librccl": "RCCL",
}
"""Maps the start of a file's name to its library."""

# Traces name no library, and one that is linked statically has no file of its own.
_NAMES = {
    CUB: r"^(\w+::)*cub::(\w+::)*Device\w+Kernel<",
    "cuDNN": r"\bcudnn\w*::|__\d+x_cudnn|_execute_\w*kernel_cudnn"
    r"|^cudnn_generated|^(implicit|explicit)_convolve",
    "cuBLAS": r"\bcublas(Lt::|Gem)|_(\d+x|kernel)_cublas\b|^nvjet_"
    r"|^gem[mv](SN_[NT]{2}|k1|2[NT]|NSP)_kernel|^splitKreduce",
    "cuBLAS or cuDNN": r"^sm\d+_xmma_|^(maxwell|volta|turing|ampere)_\w*(gemm|cudnn)"
    r"|^(cutlass::Kernel2?<)?cutlass(3x)?_(sm)?\d+_",
    "cuFFT": r"^(regular|vector|composite_2way|prime)_fft(_[cr]2[cr]|_factor)?<",
    "NCCL": r"^nccl(Dev)?Kernel",
    "rocBLAS": r"^Cijk_|^rocblas_",
    "MIOpen": r"^MIOpen|^miopenSp3|^igemm_(fwd|bwd|wrw)_gtc|^naive_conv_",
    "the HIP runtime": r"^__amd_rocclr_",
}


def library_of_file(path: str) -> str | None:
    name = path.rpartition("/")[2]
    return next((library for prefix, library in LIBRARIES.items() if name.startswith(prefix)), None)


def library_of(kernel: RunKernel) -> str | None:
    by_name = (library for library, pattern in _NAMES.items() if re.search(pattern, kernel.name))
    return library_of_file(kernel.library or "") or next(by_name, None)
