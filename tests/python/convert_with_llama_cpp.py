"""Runs llama.cpp's converter on folders that need have no tokenizer, writing FOLDER.gguf in F32 for each.

Usage: convert_with_llama_cpp.py LLAMA_CPP_SOURCE FOLDER...
"""

import json
import sys
from pathlib import Path

source, *folders = map(Path, sys.argv[1:])
sys.path[:0] = [str(source), str(source / "gguf-py")]

import conversion  # noqa: E402
import gguf  # noqa: E402

for folder in folders:
    settings = conversion.ModelBase.load_hparams(folder, False)
    converter = conversion.get_model_class(conversion.get_model_architecture(settings, conversion.ModelType.TEXT))
    converter.no_mtp = True
    tokenizer = folder / "tokenizer.json"
    has_tokenizer = tokenizer.exists()
    if not has_tokenizer:  # Gemma's converter still counts the tokens.
        converter.set_vocab = lambda self: self.gguf_writer.add_tokenizer_model("none")
        tokenizer.write_text(json.dumps({"model": {"vocab": [0] * settings["vocab_size"]}, "added_tokens": []}))
    converter(folder, gguf.LlamaFileType.ALL_F32, folder.with_suffix(".gguf"), eager=True).write()
    if not has_tokenizer:
        tokenizer.unlink()
