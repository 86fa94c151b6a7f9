"""Compile each Triton kernel without a GPU, with the arguments that the backend gives it."""

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from lndm_pyg.ops import make_uniform_ptr
from lndm_pyg.ops import triton as backend
from lndm_pyg.ops.triton import direct, launching

POINTERS = {
    torch.float32: "*fp32",
    torch.float64: "*fp64",
    torch.int32: "*i32",
    torch.int64: "*i64",
}


def compile_without_launch(kernel, grid, *args, num_warps, **constants):
    types = [
        POINTERS[arg.dtype]
        if isinstance(arg, torch.Tensor)
        else "fp32"
        if isinstance(arg, float)
        else "i32"
        for arg in args
    ]
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    assert num_warps <= 16  # The limit on AMD cards.
    for arch in (70, 80, 90):
        options = {"num_warps": num_warps, "enable_fp_fusion": False}
        binary = triton.compile(
            ASTSource(kernel, signature, constants), GPUTarget("cuda", arch, 32), options
        )
        assert binary.asm["cubin"]
        print(f"{kernel.__name__} sm_{arch}")


if __name__ == "__main__":
    launching.launch = compile_without_launch
    for size, dims, k in ((2048, 3, 32), (16_384, 3, 128), (100, 64, 16)):
        pos, ptr = torch.rand(size, dims), make_uniform_ptr(1, size)
        backend.fps(pos, ptr, ptr[:1], make_uniform_ptr(1, 8), 8)
        backend.knn(pos, pos, ptr, ptr, k)
        backend.radius(pos, pos, ptr, ptr, k, 0.1)
        backend.nearest(pos, pos, ptr, ptr, False)
        batch = None if k == 128 else torch.zeros(size, dtype=torch.long)
        direct.find_nearest(pos, pos, batch, batch)
    for h in (torch.rand(4, 64), torch.rand(4, 5, dtype=torch.float64)):
        edges = backend.group_edges(*torch.zeros(2, 3, dtype=torch.long), 4, 4)
        backend.pool_backward(h, h, *edges, *backend.pool(h, h, *edges), h)
