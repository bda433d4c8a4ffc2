"""Running an ONNX graph."""

import onnxruntime

from leukoscope.vision.image import Floats


class Graph:
    """One output of a graph with one input. Threads may share it."""

    def __init__(self, onnx_bytes: bytes, output: str) -> None:
        options = onnxruntime.SessionOptions()
        # The graphs are too small to gain from threads; whole cells and fields are spread over cores instead.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(onnx_bytes, options, providers=["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name
        self._output = output

    def __call__(self, rows: Floats) -> Floats:
        result: Floats = self._session.run([self._output], {self._input: rows})[0]
        return result
