"""nybble embed, with MiniLM."""

import json
import shutil

import numpy as np
import pytest
from conftest import MODEL_FILES, convert_with_llama_cpp

TEXTS = ["A man is eating food.", "Somebody has a meal.", "", "Naïve 你好 🦙 pricing: $3.14!", "The sky is blue. " * 90]


@pytest.fixture(scope="module")
def minilm(hub_model):
    return hub_model("sentence-transformers/all-MiniLM-L6-v2", MODEL_FILES)


@pytest.fixture
def embed(nybble):
    def run(model, texts, *flags):
        output = nybble("embed", "-m", model, "-f", "-", *flags, stdin="".join(f"{text}\n" for text in texts))
        return np.array([json.loads(line) for line in output.splitlines()])

    return run


def test_a_vector_does_not_depend_on_its_neighbours_and_meanings_are_near(embed, minilm):
    vectors = embed(minilm, TEXTS + TEXTS[:4] * 30, "--device", "cpu")
    assert vectors.shape == (125, 384)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-6)
    assert np.array_equal(vectors[5:], np.tile(vectors[:4], (30, 1)))
    assert np.array_equal(embed(minilm, TEXTS[1:2], "--device", "cpu"), vectors[1:2])
    assert vectors[0] @ vectors[1] > 0.5 > 0.2 > vectors[0] @ vectors[4]


def test_files_as_people_save_them(nybble, embed, minilm, tmp_path):
    (tmp_path / "in.txt").write_bytes("\r\n".join(TEXTS[:4]).encode("utf-8-sig"))
    nybble("embed", "-m", minilm, "-f", tmp_path / "in.txt", "--out", tmp_path / "out.npy")
    assert np.array_equal(np.load(tmp_path / "out.npy"), embed(minilm, TEXTS[:4]).astype(np.float32))


def test_a_long_line_is_cut_only_on_request(nybble, embed, minilm):
    assert "text 2: its 602 tokens" in nybble.fails("embed", "-m", minilm, "-p", "a\n" + "b " * 600)
    assert np.array_equal(embed(minilm, ["b c " * 300], "--truncate", "-c", 10), embed(minilm, ["b c " * 4]))


def test_encoders_and_decoders_are_not_mixed_up(nybble, minilm):
    assert "nybble embed" in nybble.fails("run", "-m", minilm, "-p", "Hi")
    assert "no embeddings" in nybble.fails("embed", "--synthetic", "llama-tiny:Q8_0", "-p", "Hi")


@pytest.fixture(scope="module")
def expected(minilm):
    """Each text's mean and first vector, from transformers, of which sentence-transformers takes the same."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    model, tokenizer = AutoModel.from_pretrained(minilm), AutoTokenizer.from_pretrained(minilm)
    with torch.no_grad():
        rows = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].numpy() for text in TEXTS]
    return np.array([text.mean(0) for text in rows]), np.array([text[0] for text in rows])


@pytest.mark.full
def test_it_matches_transformers(embed, minilm, expected, tmp_path):
    means, firsts = expected
    exact = ["--no-normalize", "--cache-type", "f32", "--device", "cpu"]
    assert np.linalg.norm(embed(minilm, TEXTS, *exact) - means) < 1e-4 * np.linalg.norm(means)
    for flags in ([], ["--quantize", "BF16"]):
        assert min(np.sum(embed(minilm, TEXTS, *flags) * means, 1) / np.linalg.norm(means, axis=1)) > 0.999

    shutil.copytree(minilm, tmp_path / "cls", ignore=shutil.ignore_patterns("1_Pooling"))
    (tmp_path / "cls/1_Pooling").mkdir()
    (tmp_path / "cls/1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    assert np.linalg.norm(embed(tmp_path / "cls", TEXTS, *exact) - firsts) < 1e-4 * np.linalg.norm(firsts)


@pytest.mark.full
def test_so_does_the_file_that_llama_cpp_converts(embed, minilm, expected, llama_cpp_source, tmp_path):
    convert_with_llama_cpp(llama_cpp_source, shutil.copytree(minilm, tmp_path / "minilm"))
    vectors = embed(tmp_path / "minilm.gguf", TEXTS, "--no-normalize", "--cache-type", "f32", "--device", "cpu")
    assert np.linalg.norm(vectors - expected[0]) < 1e-4 * np.linalg.norm(expected[0])
