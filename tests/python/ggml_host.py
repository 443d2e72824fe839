"""A small host for the plug-in: ggml's own C interface, through ctypes."""

import ctypes
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p

import numpy as np

# The result and then the arguments of each function, less its prefix "ggml_".
SIGNATURES = {
    "backend_load": (c_void_p, c_char_p),
    "backend_init_by_name": (c_void_p, c_char_p, c_char_p),
    "backend_free": (None, c_void_p),
    "backend_get_default_buffer_type": (c_void_p, c_void_p),
    "backend_alloc_buffer": (c_void_p, c_void_p, c_size_t),
    "backend_alloc_ctx_tensors": (c_void_p, c_void_p, c_void_p),
    "backend_buffer_set_usage": (None, c_void_p, c_int),
    "backend_buffer_free": (None, c_void_p),
    "backend_tensor_set": (None, c_void_p, c_char_p, c_size_t, c_size_t),
    "backend_tensor_get": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "backend_supports_op": (c_bool, c_void_p, c_void_p),
    "backend_graph_compute": (c_int, c_void_p, c_void_p),
    "gallocr_new": (c_void_p, c_void_p),
    "gallocr_alloc_graph": (c_bool, c_void_p, c_void_p),
    "gallocr_free": (None, c_void_p),
    "free": (None, c_void_p),
    "nbytes": (c_size_t, c_void_p),
    "get_data": (c_void_p, c_void_p),
    "set_input": (None, c_void_p),
    "set_output": (None, c_void_p),
    "new_graph": (c_void_p, c_void_p),
    "build_forward_expand": (None, c_void_p, c_void_p),
    "new_tensor_2d": (c_void_p, c_void_p, c_int, c_int64, c_int64),
    "view_2d": (c_void_p, c_void_p, c_void_p, c_int64, c_int64, c_size_t, c_size_t),
    **dict.fromkeys(["scale", "scale_inplace"], (c_void_p, c_void_p, c_void_p, c_float)),
    **dict.fromkeys(["cont", "transpose"], (c_void_p, c_void_p, c_void_p)),
    **dict.fromkeys(["add", "mul_mat", "get_rows", "cross_entropy_loss"], (c_void_p, c_void_p, c_void_p, c_void_p)),
}


class InitParams(ctypes.Structure):
    _fields_ = [("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)]


class Ggml:
    """`ggml.add(context, a, b)` calls ggml_add."""

    def __init__(self, library):
        loaded = ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
        for name, (result, *arguments) in {**SIGNATURES, "init": (c_void_p, InitParams)}.items():
            function = getattr(loaded, f"ggml_{name}")
            function.restype, function.argtypes = result, arguments
            setattr(self, name, function)

    def context(self):
        return self.init(InitParams(1 << 20, None, True))

    def graph(self, context, *outputs):
        graph = self.new_graph(context)
        for output in outputs:
            self.build_forward_expand(graph, output)
        return graph

    def write(self, tensor, array, offset=0):
        self.backend_tensor_set(tensor, array.tobytes(), offset, array.nbytes)

    def read(self, tensor, dtype=np.float32):
        data = np.empty(self.nbytes(tensor), np.uint8)
        self.backend_tensor_get(tensor, data.ctypes.data, 0, data.size)
        return data.view(dtype)
