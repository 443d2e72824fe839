"""Writes GGUF files with the gguf package."""

import gguf


def write_gguf(path, arrays, fill=lambda writer: None, architecture="test", **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    fill(writer)
    for name, array in arrays.items():
        writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
