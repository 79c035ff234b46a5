"""`torch.compile` with CUDA graphs and a kernel of the user's, and then a type that sm_86 lacks."""

import torch
import triton
import triton.language as tl


@triton.jit
def double(values):
    at = values + tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(at, tl.load(at) * 2)


@triton.jit
def round_to_fp8(values):
    at = values + tl.arange(0, 128)
    tl.store(at, tl.load(at).to(tl.float8e4nv).to(tl.float32))


def step(values, rows):
    values = values[rows].softmax(-1)
    double[(4,)](values)
    return values + 1


values, rows = torch.randn(8, 128, device="cuda"), torch.arange(4, device="cuda")
graphed = torch.compile(step, mode="reduce-overhead")
for _ in range(3):
    graphed(values, rows)  # graphed
if rows.tolist() != [0, 1, 2, 3]:
    raise ValueError("an input lost its values")
torch.compile(lambda x: round_to_fp8[(1,)](x))(values)  # fp8
values.sin()  # after it
