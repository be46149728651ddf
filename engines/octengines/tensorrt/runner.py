"""Runs an engine through the name-based calls that every supported TensorRT shares."""

import math
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from octengines.devices import Gpu
from octengines.runner import Array, BackendError, Graph, OutOfMemoryError, Runner
from octengines.tensorrt import cache
from octengines.tensorrt.build import Blueprint
from octengines.tensorrt.library import Library, library_for
from octengines.tensorrt.memory import Buffer, DeviceMemory, open_memory

Plans = Callable[[int, bool], bytes]
"""Gives the serialised engine for a batch size; the flag asks for a new build."""


def open_tensorrt(
    graph: Graph, gpu: Gpu, precision: str, engine_dir: Path | None, on_build: Callable[[str], object] | None
) -> Runner:
    library = library_for(gpu.capability)

    def plans(batch_size: int, rebuild: bool) -> bytes:
        blueprint = Blueprint(library, graph, precision, gpu.capability, batch_size)
        if engine_dir:
            return cache.stored_engine(blueprint, engine_dir)
        return cache.obtain_engine(blueprint, cache.private_folder(gpu), on_build, rebuild)

    return TensorRtRunner(graph, library, open_memory(gpu.index), plans)


class TensorRtRunner(Runner):
    def __init__(self, graph: Graph, library: Library, memory: DeviceMemory, plans: Plans) -> None:
        super().__init__(graph)
        self._library, self._memory, self._plans = library, memory, plans
        self._buffers: dict[str, Buffer] = {}
        # An execution context serves one thread at a time.
        self._lock = threading.Lock()
        self._runtime: Any = None
        self._engine: Any = None
        self._context: Any = None
        try:
            # A first run shows now, while another backend can still be chosen, whether this one works.
            self.run(np.zeros((1, *graph.smallest), np.float32))
        except BackendError:
            self.close()
            raise

    def _run_batch(self, batch: Array) -> dict[str, Array]:
        with self._lock, self._memory.current():
            if self._context is None:
                self._load()
            memory, context, api = self._memory, self._context, self._library.api
            names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
            (source,) = (name for name in names if self._engine.get_tensor_mode(name) == api.TensorIOMode.INPUT)
            self._check(context.set_input_shape(source, batch.shape), f"give {source} the shape {batch.shape}")
            views = {name: self._bind(name, tuple(context.get_tensor_shape(name))) for name in names}
            views.pop(source)[:] = batch
            memory.upload(self._buffers[source], batch.nbytes)
            self._check(context.execute_async_v3(memory.stream), "run")
            for name, view in views.items():
                memory.download(self._buffers[name], view.nbytes)
            memory.synchronize()
            return {name: view.copy() for name, view in views.items()}

    def _load(self) -> None:
        self._runtime = self._runtime or self._library.api.Runtime(self._library.logger)
        # An intact engine that does not load is stale, for example after a driver update.
        for rebuild in (False, True):
            engine = self._runtime.deserialize_cuda_engine(self._plans(self.batch_size, rebuild))
            if engine is not None:
                break
        self._check(engine is not None, "load the engine")
        self._engine = engine
        # A context reserves memory for the profile's largest batch, so a smaller batch needs its own engine.
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise OutOfMemoryError(f"TensorRT has no room for {self.graph.path.name}: {self._library.take_errors()}")

    def _bind(self, name: str, shape: tuple[int, ...]) -> Array:
        """The pinned memory for a tensor. Buffers only grow, so most calls allocate nothing."""
        self._check(self._engine.get_tensor_dtype(name) == self._library.api.float32, f"pass {name} as float32")
        size = 4 * math.prod(shape)
        if name in self._buffers and self._buffers[name].host.nbytes < size:
            self._memory.free(self._buffers.pop(name))
        if name not in self._buffers:
            self._buffers[name] = self._memory.allocate(size)
        self._check(self._context.set_tensor_address(name, self._buffers[name].address), f"bind {name}")
        return self._buffers[name].host[:size].view(np.float32).reshape(shape)

    def _check(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            reason = self._library.take_errors()
            kind = OutOfMemoryError if "outofmemory" in reason.lower().replace(" ", "") else BackendError
            raise kind(f"TensorRT could not {action} for {self.graph.path.name}: {reason}")

    def _release(self) -> None:
        with self._lock, self._memory.current():
            self._context = self._engine = self._runtime = None
            while self._buffers:
                self._memory.free(self._buffers.popitem()[1])
            self._memory.close()
