"""What is installed, what would run and why, and the commands that mend it."""

from dataclasses import dataclass
from importlib import metadata

from octengines import devices
from octengines.devices import Gpu
from octengines.selection import gpu_obstacles
from octengines.tensorrt.library import RTX_TARGETS

PACKAGES = ("onnxruntime", "onnxruntime-gpu", "tensorrt", "tensorrt-rtx", "cuda-bindings", "pycuda", "torch")
REMOVE_BOTH = "pip uninstall -y onnxruntime onnxruntime-gpu"


@dataclass(frozen=True)
class Advice:
    problem: str
    commands: tuple[str, ...] = ()


def installed_packages() -> dict[str, str | None]:
    def version(name: str) -> str | None:
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            return None

    return {name: version(name) for name in PACKAGES}


def advise(packages: dict[str, str | None]) -> list[Advice]:
    gpu = next(iter(devices.find_gpus()), None)
    advice = []
    if packages["onnxruntime"] and packages["onnxruntime-gpu"]:
        problem = "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other's files."
        advice.append(Advice(problem, (REMOVE_BOTH, _install_cuda(gpu) if gpu else "pip install onnxruntime")))
    if gpu is None:
        problem = (
            "No NVIDIA GPU or driver was found. If this machine has one, install its driver and run this again. "
            "A GTX 1060 or other Pascal card needs driver 580 or older, with onnxruntime-gpu 1.26 or TensorRT 8.6."
        )
        return [*advice, Advice(problem)]
    obstacles = gpu_obstacles(gpu)
    if obstacles["onnxruntime"] and not advice:
        problem = f"ONNX Runtime cannot use the GPU: {obstacles['onnxruntime']}."
        advice.append(Advice(problem, (REMOVE_BOTH, _install_cuda(gpu))))
    if obstacles["tensorrt"]:
        advice.append(_tensorrt_advice(gpu, obstacles["tensorrt"]))
    return advice


def _install_cuda(gpu: Gpu) -> str:
    if gpu.capability < 75:
        return 'pip install "onnxruntime-gpu[cuda,cudnn]==1.26.0" "nvidia-cudnn-cu12<9.11"'
    return 'pip install "onnxruntime-gpu[cuda,cudnn]"'


def _tensorrt_advice(gpu: Gpu, obstacle: str) -> Advice:
    problem = f"TensorRT, which is optional, cannot use the GPU: {obstacle}."
    if gpu.capability < 75:
        problem += " 8.6 is the last for this card. It needs Python 3.11 and an environment without onnxruntime-gpu."
        return Advice(problem, ('pip install "tensorrt==8.6.1" "nvidia-cudnn-cu12<9" "cuda-bindings<13" filelock',))
    extra = "tensorrt-rtx" if gpu.capability in RTX_TARGETS else "tensorrt"
    return Advice(problem, (f'pip install ".[{extra}]"',))
