import triton
import triton.language as tl
from kernels import operands, tiles


@triton.jit
def deep(x, w, y, depth, width, ROWS: tl.constexpr, COLS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    cols = tl.program_id(1) * COLS + tl.arange(0, COLS)
    at = tl.arange(0, 256)
    total = tl.dot(tl.load(x + rows[:, None] * depth + at), tl.load(w + at[:, None] * width + cols))
    tl.store(y + rows[:, None] * width + cols, total.to(tl.float16))


deep[tiles](*operands(), ROWS=128, COLS=128, num_warps=8, num_stages=1)  # free
deep[(1, 1)](*operands(), ROWS=128, COLS=128, num_warps=8, num_stages=1)  # fixed
