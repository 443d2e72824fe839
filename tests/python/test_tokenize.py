"""The tokenizers, against Python's `tokenizers` and llama.cpp's test files."""

import json
import random
import unicodedata

import pytest
from gguf_files import write_gguf
from text_driver import ask_one
from tokenizers import (
    AddedToken,
    BertWordPieceTokenizer,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    processors,
    trainers,
)
from tokenizers import pre_tokenizers as pre

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
WORDS = "the quick Brown fox I'm they'LL don't 'ſ naïve e\u0301\u0323 Straße привет мир 你好 世界 こんにちは 한국어"
SCRIPTS = "\u1112\u1161\u11ab مرحبا नमस्ते สวัสดี \U0001f469\u200d\U0001f467 🦙"
SYMBOLS = "12 345678 3.14 ½ Ⅷ ٣ ... ?! // x+=1; ▁ \0 \x04 \x7f \ufeff \u200b \u180e < s> <|"
SPACES = ["", "", "  ", "     ", "\n\n", "\r\n", " \n ", *"        \n\t\xa0\u3000\x85\x1c\u2028"]
SPECIAL = ["<s>", "</s>", "<|endoftext|>", "<|im_start|>", "<tool>", "<tool>s", "<left>", "<right>"]
# Libraries know different versions of Unicode, and all know these.
CHARACTERS = [chr(code) for code in range(0x2FA20) if unicodedata.ucd_3_2_0.category(chr(code)) not in ("Cn", "Cs")]


def random_texts(seed, count, special=SPECIAL):
    generator = random.Random(seed)
    pieces = f"{WORDS} {WORDS} {SCRIPTS} {SYMBOLS}".split(" ") + special

    def part():
        rare = generator.choice(CHARACTERS[: generator.choice([256, 9000, len(CHARACTERS)])])
        return generator.choice(SPACES) + (rare if generator.random() < 0.2 else generator.choice(pieces))

    return ["".join(part() for _ in range(generator.randrange(30))) + generator.choice(SPACES) for _ in range(count)]


def train(tokenizer, **options):
    trainer = trainers.BpeTrainer(vocab_size=1500, show_progress=False, **options)
    texts = [text.replace("\0", "") for text in random_texts(0, 300, special=[])]  # llama.cpp cuts tokens at a NUL.
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def byte_level(pattern, normalizer=None, **options):
    tokenizer = Tokenizer(models.BPE(**options))
    if normalizer:
        tokenizer.normalizer = normalizer
    steps = pattern and [pre.Split(Regex(pattern), "isolated"), pre.ByteLevel(add_prefix_space=False, use_regex=False)]
    tokenizer.pre_tokenizer = pre.Sequence(steps) if steps else pre.ByteLevel(add_prefix_space=True)
    tokenizer.decoder = decoders.ByteLevel()
    return train(tokenizer, initial_alphabet=pre.ByteLevel.alphabet(), special_tokens=["<s>", "</s>"])


def sentence_piece(**metaspace):
    tokenizer = Tokenizer(models.BPE())
    if metaspace:
        tokenizer.pre_tokenizer = pre.Metaspace(**metaspace)
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    reserved = ["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)]
    saved = json.loads(train(tokenizer, limit_alphabet=150, special_tokens=reserved).to_str())
    saved["model"].update(byte_fallback=True, fuse_unk=True, unk_token="<unk>")
    del saved["added_tokens"][3:]
    return Tokenizer.from_str(json.dumps(saved))


def gemma():
    tokenizer = sentence_piece()
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre.Split(" ", "merged_with_previous")
    return tokenizer


TRAINED = {
    "llama3": lambda: byte_level(LLAMA3, ignore_merges=True),
    "qwen2": lambda: byte_level(LLAMA3.replace("{1,3}", ""), normalizers.NFC()),
    "tekken": lambda: byte_level(TEKKEN, ignore_merges=True),
    "prefix-space": lambda: byte_level(None),
    "llama2": sentence_piece,
    "gemma": gemma,
    "mistral": lambda: sentence_piece(prepend_scheme="first", split=False),
    "metaspace-split": lambda: sentence_piece(prepend_scheme="always", split=True),
    "metaspace-never": lambda: sentence_piece(prepend_scheme="never", split=False),
}


def save_trained(name, folder):
    tokenizer = TRAINED[name]()
    strips = [AddedToken("<left>", lstrip=True, normalized=False), AddedToken("<right>", rstrip=True, normalized=False)]
    tokenizer.add_special_tokens(strips)
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<tool>", "<tool>s")])
    bos = [("<s>", tokenizer.token_to_id("<s>"))]
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=bos)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": {"content": "</s>"}}))
    return folder


@pytest.fixture(scope="module")
def folder(request, hub_model, tmp_path_factory):
    if request.param in TRAINED:
        return save_trained(request.param, tmp_path_factory.mktemp("tokenizer"))
    return hub_model(request.param, ["*.json"])


def oracle(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


REAL = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
every_tokenizer = pytest.mark.parametrize("folder", [*REAL, *TRAINED], indirect=True)


@every_tokenizer
@pytest.mark.parametrize("special", [True, False])
def test_agrees_with_tokenizers_before_and_after_gguf(nybble, folder, special, tmp_path):
    reference = oracle(folder)
    reference.encode_special_tokens = not special
    texts = random_texts(1, 400)
    expected = [reference.encode(text, add_special_tokens=special).ids for text in texts]
    direct = ask_one(nybble, model=folder, texts=texts, special=special, save=tmp_path / "v.gguf")
    for text, ids, wanted in zip(texts, direct["ids"], expected, strict=True):
        assert ids == wanted, ascii(text)
    assert ask_one(nybble, model=tmp_path / "v.gguf", texts=texts, special=special) == direct


@pytest.mark.parametrize("folder", ["openai-community/gpt2", "llama3", "llama2"], indirect=True)
def test_decoding_gives_the_text_back(nybble, folder):
    texts = [text.replace("▁", "") for text in random_texts(2, 200, special=[])]
    assert ask_one(nybble, model=folder, texts=texts, special=False)["decoded"] == texts


@pytest.mark.parametrize("folder", [REAL[0], "qwen2", "tekken", "llama2"], indirect=True)
def test_one_character_200_000_times(nybble, folder):
    texts = [character * 200_000 for character in "A \u0301"]
    expected = [encoding.ids for encoding in oracle(folder).encode_batch(texts)]
    assert ask_one(nybble, model=folder, texts=texts)["ids"] == expected


SHARED = ["gpt-2", "llama-spm", "bert-bge"]
ONLY_IN_SOURCE = [
    pytest.param(name, marks=pytest.mark.full) for name in ("gemma-4", "phi-3", "qwen2", "qwen35", "llama-bpe")
]


@pytest.mark.parametrize("name", [*SHARED, *ONLY_IN_SOURCE])
def test_llama_cpp_test_files(nybble, request, name, tmp_path):
    root, folder = ("shared_data", "tokenizers") if name in SHARED else ("llama_cpp_source", "models")
    model = request.getfixturevalue(root) / folder / f"ggml-vocab-{name}.gguf"
    separator = "\n__ggml_vocab_test__\n"
    texts = model.with_suffix(".gguf.inp").read_bytes().decode().removesuffix(separator).split(separator)
    expected = [list(map(int, line.split())) for line in model.with_suffix(".gguf.out").read_text().splitlines()]
    assert ask_one(nybble, model=model, texts=texts, special=False)["ids"] == expected
    (tmp_path / "text").write_bytes(texts[-1].encode())
    assert json.loads(nybble("tokenize", "-m", model, "--file", tmp_path / "text", "--no-special")) == expected[-1]


@pytest.mark.parametrize("lower_case", [True, False])
def test_word_pieces_agree_with_tokenizers(nybble, tmp_path, lower_case):
    reference = BertWordPieceTokenizer(lowercase=lower_case)
    reference.train_from_iterator(random_texts(0, 300, []), vocab_size=1500, limit_alphabet=200, show_progress=False)
    words = [reference.id_to_token(token) for token in range(reference.get_vocab_size())]
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    reference.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))

    def fill(writer):
        writer.add_tokenizer_model("bert")
        writer.add_token_list(special + [word[2:] if word.startswith("##") else f"▁{word}" for word in words[5:]])
        writer.add_token_types([3] * 5 + [1] * len(words[5:]))
        writer.add_unk_token_id(1)
        writer.add_bos_token_id(2)
        writer.add_sep_token_id(3)
        writer.add_bool("tokenizer.ggml.normalizer.lowercase", lower_case)

    # GGUF's spelling cannot tell a space mark in the text from the start of a word.
    texts = [text.replace("▁", "") for text in random_texts(1, 400, special)] + ["e" * 100, "e" * 101, "e" * 200_000]
    reply = ask_one(nybble, model=write_gguf(tmp_path / "v.gguf", {}, fill), texts=texts, save=tmp_path / "again.gguf")
    for text, ids in zip(texts, reply["ids"], strict=True):
        assert ids == reference.encode(text).ids, ascii(text)
    assert ask_one(nybble, model=tmp_path / "again.gguf", texts=texts) == reply

    reference.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", None, [("[CLS]", 2), ("[SEP]", 3)])
    reference.save(str(tmp_path / "tokenizer.json"))
    assert ask_one(nybble, model=tmp_path, texts=texts)["ids"] == reply["ids"]


@pytest.mark.full
@pytest.mark.parametrize("folder", [*REAL, "llama3", "llama2"], indirect=True)
def test_llama_cpp_reads_the_vocabularies_that_are_written(nybble, llama_cpp, folder, tmp_path):
    text = f"Hello, {WORDS}  12345</s>\n\n<|im_start|> 🦙!"
    for model in (folder, 1000):
        reply = ask_one(nybble, model=model, texts=[text], save=tmp_path / "v.gguf")
        theirs = llama_cpp("llama-tokenize")("-m", tmp_path / "v.gguf", "-p", text, "--ids", "--log-disable")
        assert json.loads(theirs) == reply["ids"][0]


def test_the_command(nybble, smollm, tmp_path):
    def ids(*arguments):
        return json.loads(nybble("tokenize", "-m", smollm, *arguments))

    reference = oracle(smollm)
    text = "one\r\ntwo<|im_end|>\n"
    (tmp_path / "text").write_bytes(text.encode("utf-8-sig"))
    assert ids("-p", text) == ids("--file", tmp_path / "text") == reference.encode(text).ids
    assert ids("-p", "") == []
    assert 2 not in ids("-p", text, "--no-special")
    assert f"<|im_start|>user\n{text}<|im_end|>\n" in reference.decode(ids("-p", text, "--chat"), False)
    assert ids("-p", text, "--chat").count(2) == 2
    assert "--file" in nybble.fails("tokenize", "-m", smollm, status=2)
    for encoding, message in [("utf-16", "UTF-16"), ("latin-1", "line 2 is not UTF-8")]:
        (tmp_path / "text").write_bytes("a\ncafé".encode(encoding))
        assert message in nybble.fails("tokenize", "-m", smollm, "--file", tmp_path / "text")


def test_the_other_files_of_a_folder(nybble, tmp_path):
    size = oracle(save_trained("llama2", tmp_path)).get_vocab_size()
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [7, 9]}')
    (tmp_path / "config.json").write_text(json.dumps({"vocab_size": size + 5, "eos_token_id": 2}))
    (tmp_path / "special_tokens_map.json").write_text('{"pad_token": "<unk>"}')
    (tmp_path / "chat_template.jinja").write_bytes("{{ bos_token }}\r\n{{ pad_token }}\r\n".encode("utf-8-sig"))
    reply = ask_one(nybble, model=tmp_path, messages=[{"role": "user", "content": ""}])
    assert (reply["ends"], reply["size"], reply["text"]) == ([2, 7, 9], size + 5, "<s>\n<unk>")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"normalizer": {"type": "Lowercase"}}, "Lowercase"),
        ({"pre_tokenizer": {"type": "Whitespace"}}, "Whitespace"),
        ({"pre_tokenizer": None}, "ByteLevel"),
        ({"post_processor": {"type": "BertProcessing"}}, "BertProcessing"),
        ({"model": {"type": "Unigram"}}, "Unigram"),
        ({"model": {"type": "BPE", "end_of_word_suffix": "</w>"}}, "end_of_word_suffix"),
        ({"model": {"type": "BPE", "vocab": {"a": 2**40}}}, "token id"),
        ({"model": {"type": "BPE"}}, "vocab"),
        ({"added_tokens": [{"id": 1, "content": "x", "single_word": True}]}, "single_word"),
    ],
)
def test_what_is_not_supported_is_named(nybble, tmp_path, change, named):
    plain = {"pre_tokenizer": {"type": "ByteLevel"}, "model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(plain | change))
    message = nybble.fails("tokenize", "-m", tmp_path, "-p", "a")
    assert "tokenizer.json" in message and named in message
