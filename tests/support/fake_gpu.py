"""A stand-in for a GPU, its two Python bindings and TensorRT's runtime.

It really computes, with ONNX Runtime. Work waits on the stream until that is synchronised, and any call out of the
documented order, or any buffer that is too small, fails the test.
"""

import ctypes
import enum
import threading
from types import SimpleNamespace

import numpy as np

from octengines.ort import onnxruntime

STREAM = 77


class Device:
    def __init__(self):
        self.blocks, self.pinned, self.queue = {}, {}, []
        self.allocations, self.next_address, self.room = 0, 256, float("inf")
        self.local = threading.local()

    def require_current(self):
        assert getattr(self.local, "depth", 0) > 0, "the device is not current in this thread"

    def malloc(self, size):
        self.require_current()
        if size > self.room:
            raise MemoryError
        self.allocations, self.next_address = self.allocations + 1, self.next_address + 256 * size
        self.blocks[self.next_address] = np.full(size, 255, np.uint8)
        return self.next_address

    def free(self, address):
        assert not self.queue, "a buffer was freed while the stream was busy"
        del self.blocks[address]

    def pin(self, size):
        host = np.full(size, 255, np.uint8)
        self.pinned[host.ctypes.data] = host
        return host

    def copy(self, host, address, size, stream, upwards):
        self.require_current()
        assert stream == STREAM and size <= len(self.blocks[address]) and size <= len(self.pinned[host])
        ends = (self.blocks[address].ctypes.data, host)
        self.queue.append(lambda: ctypes.memmove(*(ends if upwards else ends[::-1]), size))

    def synchronize(self):
        while self.queue:
            self.queue.pop(0)()


def cuda_bindings(device):
    status = enum.Enum("cudaError_t", "cudaSuccess cudaErrorMemoryAllocation")

    def call(work):
        def wrapped(*arguments):
            try:
                return status.cudaSuccess, work(*arguments)
            except MemoryError:
                return status.cudaErrorMemoryAllocation, None

        return wrapped

    def memcpy(target, source, size, upwards, stream):
        device.copy(*((source, target) if upwards else (target, source)), size, stream, upwards)

    return SimpleNamespace(
        cudaError_t=status,
        cudaStreamNonBlocking=1,
        cudaMemcpyKind=SimpleNamespace(cudaMemcpyHostToDevice=True, cudaMemcpyDeviceToHost=False),
        cudaSetDevice=call(lambda index: setattr(device.local, "depth", 1)),
        cudaStreamCreateWithFlags=call(lambda flags: STREAM),
        cudaStreamDestroy=call(lambda stream: None),
        cudaStreamSynchronize=call(lambda stream: device.synchronize()),
        cudaMalloc=call(device.malloc),
        cudaFree=call(device.free),
        cudaMallocHost=call(lambda size: device.pin(size).ctypes.data),
        cudaFreeHost=call(device.pinned.pop),
        cudaMemcpyAsync=call(memcpy),
    )


def pycuda_driver(device):
    class Allocation(int):
        def free(self):
            device.free(int(self))

    def move(step):
        return lambda: setattr(device.local, "depth", getattr(device.local, "depth", 0) + step)

    context = SimpleNamespace(push=move(1), pop=move(-1))
    return SimpleNamespace(
        Error=ConnectionError,
        MemoryError=MemoryError,
        init=lambda: None,
        Device=lambda index: SimpleNamespace(retain_primary_context=lambda: context),
        Stream=lambda: SimpleNamespace(handle=STREAM, synchronize=device.synchronize),
        pagelocked_empty=lambda size, dtype: device.pin(size),
        mem_alloc=lambda size: Allocation(device.malloc(size)),
        memcpy_htod_async=lambda at, host, stream: device.copy(host.ctypes.data, at, host.nbytes, stream.handle, True),
        memcpy_dtoh_async=lambda host, at, stream: device.copy(host.ctypes.data, at, host.nbytes, stream.handle, False),
    )


def plan(graph, batch_size):
    return f"{batch_size}|{graph.path}".encode()


def tensorrt(device, largest_batch_that_fits=99):
    class Engine:
        def __init__(self, serialised):
            most, path = serialised.decode().split("|")
            self.most, self.session = int(most), onnxruntime.InferenceSession(path)
            self.names = [tensor.name for tensor in (*self.session.get_outputs(), *self.session.get_inputs())]
            self.num_io_tensors, self.get_tensor_name = len(self.names), self.names.__getitem__

        def get_tensor_mode(self, name):
            return "input" if name == self.names[-1] else "output"

        def get_tensor_dtype(self, name):
            return "float32"

        def create_execution_context(self):
            device.require_current()
            return Context(self) if self.most <= largest_batch_that_fits else None

    class Context:
        def __init__(self, engine):
            self.engine, self.shapes, self.addresses = engine, None, {}

        def set_input_shape(self, name, shape):
            outputs = self.engine.session.run(None, {name: np.zeros(shape, "f4")})
            self.shapes = dict(zip(self.engine.names, [*(output.shape for output in outputs), shape]))
            return shape[0] <= self.engine.most

        def get_tensor_shape(self, name):
            assert self.shapes, "a shape was read before the input's was set"
            return self.shapes[name]

        def set_tensor_address(self, name, address):
            self.addresses[name] = address
            return address % 256 == 0

        def execute_async_v3(self, stream):
            device.require_current()
            assert stream == STREAM
            *outputs, source = (
                device.blocks[self.addresses[name]][: 4 * np.prod(shape)].view("f4").reshape(shape)
                for name, shape in self.shapes.items()
            )

            def compute():
                for output, values in zip(outputs, self.engine.session.run(None, {self.engine.names[-1]: source})):
                    output[:] = values

            device.queue.append(compute)
            return True

    runtime = SimpleNamespace(
        deserialize_cuda_engine=lambda serialised: Engine(serialised) if b"|" in serialised else None
    )
    return SimpleNamespace(
        __version__="10.16.0",
        ILogger=object,
        Runtime=lambda logger: runtime,
        TensorIOMode=SimpleNamespace(INPUT="input"),
        float32="float32",
    )
