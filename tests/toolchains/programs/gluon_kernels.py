from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def stage(values, SIZE: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    at = values + gl.arange(0, SIZE, layout=layout)
    tile = gl.allocate_shared_memory(gl.float32, [SIZE], gl.SwizzledSharedLayout(1, 1, 1, [0]), gl.load(at))
    gl.store(at, tile.load(layout) + 1)
