"""Writes what the stand-in GPU knows of the vendors' interfaces, from their headers, with clang.

    .venv/bin/python scripts/stand_in_tables.py --cuda-12 DIR --cuda-13 DIR --hip DIR --libraries DIR...

Each is a folder of headers. Those after --libraries hold NVML's, those in `LIBRARIES`, and all they include.
`evidence/standin/interfaces.py` describes the file that this writes.
"""

import argparse
import json
import re
import subprocess
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TABLE = Path(__file__).resolve().parent.parent / "src/launchfit/evidence/standin/data/interfaces.json"
CLANG = "clang-22"
RUNTIMES = {
    "runtime": ("cuda[A-Z]", ["cuda_runtime_api.h"]),
    "driver": ("cu[A-Z]", ["cuda.h"]),
    "nvml": ("nvml[A-Z]", ["nvml.h"]),
}
LIBRARIES = {
    "cuBLAS": ("cublas(?!Xt)", ["cublas_v2.h", "cublasLt.h"]),
    "cuDNN": ("cudnn", ["cudnn.h"]),
    "cuFFT": ("cufft", ["cufftXt.h"]),
    "cuRAND": ("curand", ["curand.h"]),
    "cuSOLVER": ("cusolver", ["cusolverDn.h", "cusolverSp.h"]),
    "cuSPARSE": ("cusparse", ["cusparse.h"]),
    "NCCL": ("nccl", ["nccl.h"]),
}
# The real library answers these with no GPU.
NEEDS_NO_GPU = re.compile(
    r"Version|GetProperty|Error(String|Name)|Status(String|Name)|GetLastError|curandGet(Direction|Scramble)"
    r"|cudnn(Create|Destroy|Set|Get)(Tensor|Filter|Convolution|Pooling)(\dd|Nd)?(Descriptor(Ex)?|ForwardOutputDim"
    r"|SizeInBytes|GroupCount|MathType|ReorderType)$|cudnnDeriveBN"
)
ONLY_PREPARES = re.compile(
    r"[Cc]reate|[Dd]estroy|[a-zX]Set[A-Z]|Get[A-Z]|[bB]ufferSize|Init|Plan|Estimate|Check|Finalize|Logger"
    r"|Restore|Query|egister|ncclComm|ncclGroup|ncclMem"
)
CUFFT_INPUTS = {"n", "inembed", "onembed", "whichGPUs"}
"""They are declared as if they were written."""
WIDTHS = {"int": 4, "unsigned int": 4, "long": 8, "unsigned long": 8, "long long": 8, "unsigned long long": 8}
NUMBERS = re.compile(r"float|double|cu\w*Complex|struct (float|double)2|__half")


def clang(headers: list[str], folders: list[str], *options: str, text: str = "") -> str:
    source = "".join(f"#include <{header}>\n" for header in ["stdio.h", *headers]) + text
    command = [CLANG, "-xc", "-", "-fsyntax-only", "-w", "-D__HIP_PLATFORM_AMD__", *options]
    command += [f"-I{folder}" for folder in folders]
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def declarations(headers: list[str], folders: list[str]) -> list[dict[str, Any]]:
    return json.loads(clang(headers, folders, "-Xclang", "-ast-dump=json"))["inner"]


def functions(nodes: list[dict[str, Any]], prefix: str) -> dict[str, list[dict[str, Any]]]:
    """The parameters of each function that a library exports."""
    return {
        node["name"]: [inner for inner in node.get("inner", ()) if inner["kind"] == "ParmVarDecl"]
        for node in nodes
        if node["kind"] == "FunctionDecl" and re.match(prefix, node["name"]) and not node.get("inline")
    }


def outputs(name: str, parameters: list[dict[str, Any]], typedefs: dict[str, str]) -> Iterator[str]:
    """A letter for each parameter that is not passed in a floating-point register."""

    def resolved(kind: str) -> str:
        return resolved(typedefs[kind]) if typedefs.get(kind, kind) != kind else kind

    works = not ONLY_PREPARES.search(name)
    for parameter in parameters:
        written = parameter["type"]["qualType"].removesuffix("restrict")
        pointee, label = resolved(written.removesuffix("*").strip()), parameter.get("name", "")
        if NUMBERS.fullmatch(resolved(written.removeprefix("const "))):
            continue
        if not written.endswith("*"):
            yield "a" if works and re.match(r"cusparse(Dn|Sp)(Vec|Mat)Descr_t", written) else "-"
        elif written.startswith("const ") or (name.startswith("cufft") and label in CUFFT_INPUTS):
            yield "-"
        elif pointee.endswith(("*", "*const")):
            is_array = NUMBERS.match(pointee) or written.startswith("void")
            yield "a" if is_array and works else "h" if "reate" in name and not is_array else "8"
        elif works and re.fullmatch(r"(d_?|dev)?info(Array)?", label, re.IGNORECASE):
            yield "i"
        elif width := WIDTHS.get(pointee, 4 if pointee.startswith("enum ") else 0):
            yield str(width)
        elif works:
            yield "r" if NUMBERS.fullmatch(pointee) else "d"
        else:
            yield "-"


def library(prefix: str, headers: list[str], folders: list[str]) -> dict[str, list[str]]:
    nodes = declarations(headers, folders)
    typedefs = {node["name"]: node["type"]["qualType"] for node in nodes if node["kind"] == "TypedefDecl"}
    alike = defaultdict(list)
    for name, parameters in sorted(functions(nodes, prefix).items()):
        if not NEEDS_NO_GPU.search(name):
            letters = "".join(outputs(name, parameters, typedefs)).rstrip("-")
            alike[("p" if ONLY_PREPARES.search(name) else "w") + letters].append(name)
    return {signature: packed(names) for signature, names in sorted(alike.items())}


def packed(names: list[str]) -> list[str]:
    return textwrap.wrap(" ".join(names), 160, break_long_words=False)


def layout(struct: str, header: str, folders: list[str]) -> dict[str, Any]:
    """The size, and each field's offset and type."""
    dump = clang(
        [header], folders, "-Xclang", "-fdump-record-layouts", text=f"int n[sizeof(struct {struct})];"
    )
    fields, size = re.search(rf"0 \| struct {struct}\n(.*?)\| \[sizeof=(\d+)", dump, re.DOTALL).groups()
    found = re.findall(r"^ *(\d+) \|   (int|size_t|char)(?:\[\d+\])* (\w+)$", fields, re.MULTILINE)
    return {"size": int(size), "fields": packed([f"{name}:{kind}:{offset}" for offset, kind, name in found])}


def enumerators(nodes: list[dict[str, Any]], prefix: str) -> list[str]:
    def stated(node: dict[str, Any]) -> int | None:
        if "value" in node:
            return int(node["value"])
        return stated(node["inner"][0]) if node.get("inner") else None

    found = []
    for enum in (node for node in nodes if node["kind"] == "EnumDecl"):
        number = -1
        for constant in (
            inner for inner in enum.get("inner", ()) if inner.get("name", "").startswith(prefix)
        ):
            number = number + 1 if (value := stated(constant)) is None else value
            found.append(f"{constant['name'].removeprefix(prefix)}:{number}")
    return packed(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for option in ("--cuda-12", "--cuda-13", "--hip", "--libraries"):
        parser.add_argument(option, nargs="+", required=True)
    args = parser.parse_args()
    runtimes = {}
    for family, (prefix, headers) in RUNTIMES.items():
        releases = [args.libraries] if family == "nvml" else [args.cuda_12, args.cuda_13]
        names = {name for folders in releases for name in functions(declarations(headers, folders), prefix)}
        runtimes[family] = packed(sorted(names))
    hip = declarations(["hip/hip_runtime_api.h"], args.hip)
    table = {
        "runtimes": {**runtimes, "hip": packed(sorted(functions(hip, "hip[A-Z]")))},
        "libraries": {name: library(*parts, args.libraries) for name, parts in LIBRARIES.items()},
        "attributes": {
            "nvidia": enumerators(declarations(["cuda_runtime_api.h"], args.cuda_13), "cudaDevAttr"),
            "amd": enumerators(hip, "hipDeviceAttribute"),
        },
        "properties": {
            "cuda-12": layout("cudaDeviceProp", "cuda_runtime_api.h", args.cuda_12),
            "cuda-13": layout("cudaDeviceProp", "cuda_runtime_api.h", args.cuda_13),
            "hip-6": layout("hipDeviceProp_tR0600", "hip/hip_runtime_api.h", args.hip),
        },
    }
    TABLE.write_text(json.dumps(table, indent=1) + "\n")


if __name__ == "__main__":
    main()
