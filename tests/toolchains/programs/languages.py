"""A launch that fails on sm_86 and one that works, in each language that is named: `languages.py NAME...`."""

import sys

import torch


def with_helion():
    import helion
    from helion_kernels import product

    ones = torch.ones(1024, 1024, device="cuda", dtype=torch.half)
    helion.kernel(product)(ones, ones)  # helion works
    large = helion.Config(block_sizes=[128, 256, 64], num_warps=8, num_stages=4)
    helion.kernel(product, config=large)(ones, ones)  # helion fails


def with_gluon():
    from gluon_kernels import stage

    values = torch.ones(32768, device="cuda")
    stage[(1,)](values, 1024)  # gluon works
    stage[(1,)](values, 32768)  # gluon fails


def with_cutile():
    import cuda.tile as ct

    @ct.kernel
    def double(values):
        at = (ct.bid(0),)
        ct.store(values, index=at, tile=ct.load(values, index=at, shape=(16,)) * 2)

    values, stream = torch.ones(64, device="cuda"), torch.cuda.current_stream()
    ct.launch(stream, (4, 1, 1), double, (values,))  # cutile works
    ct.launch(stream, (4, 70000, 1), double, (values,))  # cutile fails


def with_core():
    from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch

    device = Device()
    device.set_current()
    source = 'extern "C" __global__ __launch_bounds__(128) void fill(float* x) { x[threadIdx.x] = 1; }'
    fill = (
        Program(source, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin").get_kernel("fill")
    )
    stream = device.create_stream()
    values = device.allocate(4096, stream=stream)
    launch(stream, LaunchConfig(grid=2, block=128), fill, values)  # core works
    launch(stream, LaunchConfig(grid=2, block=256), fill, values)  # core fails
    stream.sync()


def with_tilelang():
    import tilelang
    import tilelang.language as T

    @T.prim_func
    def elect(out: T.Tensor((32,), "int32")):
        with T.Kernel(1, threads=32):
            out[T.get_thread_binding()] = T.call_extern("int32", "__clusterSizeInBlocks")

    tilelang.compile(elect)(torch.zeros(32, device="cuda", dtype=torch.int32))  # tilelang fails


for language in sys.argv[1:]:
    globals()[f"with_{language}"]()
