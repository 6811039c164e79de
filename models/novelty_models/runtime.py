"""ONNX Runtime sessions, and the thread pools that everything shares."""

import io
import logging
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Literal, TypeVar

import onnxruntime

from novelty_models.arrays import Floats
from novelty_models.errors import ModelError
from novelty_models.lazy import lazy

Item = TypeVar("Item")
Result = TypeVar("Result")
Provider = Literal["auto", "cpu", "cuda", "tensorrt"]

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/nvhost-gpu", "/dev/nvgpu", "/dev/dxg")
_DEFAULT_THREADS_AT_MOST = 4  # a look has five references to share out, and the robot needs the rest
_log = logging.getLogger(__name__)


class UnusableModelError(ModelError):
    pass


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_gpu() -> bool:
    return any(map(os.path.exists, _GPU_DEVICES))


def require_recipe(session: Any, recipe: str, path: Path) -> dict[str, str]:
    """Returns the model's properties, if it was made for these features."""
    properties: dict[str, str] = session.get_modelmeta().custom_metadata_map
    if properties.get("recipe") != recipe:
        raise ModelError(f"{path} was made for other features. Run `edge-novelty train` again.")
    return properties


class Runtime:
    """Bounds every pool to `threads`. Work is shared out here, so use it inside `serial.serial_libraries`."""

    def __init__(
        self, threads: int | None = None, provider: Provider = "cpu", engine_cache: Path | None = None
    ) -> None:
        self.threads = threads or min(available_cores(), _DEFAULT_THREADS_AT_MOST)
        self._pool = ThreadPoolExecutor(self.threads, "perception")
        self._asked, self._engine_cache = provider, engine_cache
        self.wants_gpu = has_gpu() if provider == "auto" else provider != "cpu"

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        items = list(items)
        return list(map(function, items) if self.threads == 1 or len(items) < 2 else self._pool.map(function, items))

    def meanwhile(self, work: Callable[[], Result]) -> Callable[[], Result]:
        """Starts the work if there is a thread to spare, and returns a way to get its result."""
        return work if self.threads == 1 else self._pool.submit(work).result

    def products(self, one: Floats, other: Floats) -> Floats:
        """The dot product of every row of `one` with every row of `other`."""
        session = self._products_session
        products: Floats = session.run(None, {"one": one, "other": other})[0] if session else one @ other.T
        return products

    @lazy
    def _products_session(self) -> Any:
        if not self.wants_gpu:
            return None
        from novelty_models.gpu_graphs import build_products

        return self._gpu_session(build_products(), None)

    def session(self, cpu_model: Path, gpu_model: Path | None = None, shapes: dict[str, str] | None = None) -> Any:
        """On the GPU where one was asked for or works: `gpu_model`, or else `cpu_model` in half precision.

        TensorRT takes only a model whose `shapes` are given as its min, opt and max profile; it would
        spend minutes on each new shape of another.
        """
        if not self.wants_gpu:
            return self.cpu_session(cpu_model)
        from novelty_models.gpu_graphs import in_half_precision

        if gpu_model is None:
            self.cpu_session(cpu_model)  # a damaged file is not the GPU's fault
        return self._gpu_session(gpu_model or in_half_precision(cpu_model), shapes) or self.cpu_session(cpu_model)

    def cpu_session(self, model: Path | bytes) -> Any:
        try:
            return self._open(model, [CPU])
        except Exception as error:  # the runtime's exceptions share no base class
            name = model if isinstance(model, Path) else "The model"
            raise UnusableModelError(
                f"{name} is missing or is not an ONNX model. Replace it, or build it again."
            ) from error

    def _gpu_session(self, model: Path | bytes, shapes: dict[str, str] | None) -> Any:
        wanted = TENSORRT if self._asked == "tensorrt" and shapes else CUDA
        providers: list[Any] = [(CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}), CPU]
        if wanted == TENSORRT:
            # TensorRT keys an engine on model and GPU; the folder adds the runtime's version.
            cache = f"{self._engine_cache}-{onnxruntime.__version__}"
            options: dict[str, Any] = {f"trt_profile_{bound}_shapes": text for bound, text in (shapes or {}).items()}
            options |= {"trt_fp16_enable": True, "trt_layer_norm_fp32_fallback": True}
            providers.insert(0, (TENSORRT, options | {"trt_engine_cache_enable": True, "trt_engine_cache_path": cache}))
        onnxruntime.set_default_logger_severity(4)
        try:
            with redirect_stdout(io.StringIO()):  # it prints there, where events may be going
                onnxruntime.preload_dlls()
                session = self._open(model, providers) if wanted in onnxruntime.get_available_providers() else None
        except Exception:
            session = None
        if session and session.get_providers()[0] == wanted:  # it falls back to the CPU without a word
            return session
        if self._asked != "auto":
            raise ModelError(f"{wanted} does not work here. Run `edge-novelty doctor`, or set provider to auto.")
        _log.warning(
            "There is a GPU, but ONNX Runtime cannot use it, so the CPU does the work. Run `edge-novelty doctor`."
        )
        self.wants_gpu = False
        return None

    def _open(self, model: Path | bytes, providers: list[Any]) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 4
        # Workers may spin inside a run, where it pays, but not between runs, where it burns a core.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=False)
