import platform
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec

_PACKAGES = (
    "lndm-pyg",
    "torch",
    "torch-geometric",
    "numba",
    "triton",
    "torch-cluster",
    "torch-scatter",
)


def info() -> None:
    """Print the versions, the devices and the backends in use."""
    import torch

    from lndm_pyg.ops import find_triton_problem, get_backend_name

    print(f"python: {platform.python_version()} on {platform.system()} {platform.machine()}")
    for package in _PACKAGES:
        try:
            print(f"{package}: {version(package)}")
        except PackageNotFoundError:
            print(f"{package}: not installed")
    print(
        f"cpu: {torch.get_num_threads()} threads, backend {get_backend_name(torch.device('cpu'))}"
    )
    for index in range(torch.cuda.device_count()):
        name = torch.cuda.get_device_name(index)
        device = torch.device("cuda", index)
        problem = find_triton_problem(device)
        status = f"not used, since {problem}" if problem else f"backend {get_backend_name(device)}"
        print(f"cuda:{index}: {name}, {status}")
    if find_spec("torch_cluster"):
        print("torch-cluster is used only with LNDM_BACKEND=cluster, since it synchronizes the GPU")
    if not torch.cuda.is_available():
        print("cuda: no GPU")
