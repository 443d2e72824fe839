"""Speech to text, with whisper-tiny on speech from espeak-ng. The oracle for numbers is transformers."""

import json
import re
import shutil
import struct
import subprocess
import wave

import numpy as np
import pytest
from conftest import Program

RATE = 16000
SENTENCE = "Thank you for coming today, and please take a seat."
JFK = "and so my fellow americans ask not what your country can do for you ask what you can do for your country"
ANIMALS = ["elephant", "monkey", "tiger", "rabbit", "horse", "chicken", "lion", "spider", "snake", "dolphin"]


def words_of(text):
    return re.findall(r"\w+", text.lower())


def write_wav(path, samples, rate=RATE):
    with wave.open(str(path), "wb") as file:
        file.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(np.round(samples * 32767).astype("<i2").tobytes())
    return path


def read_wav(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768, file.getframerate()


def speak(path, text, voice="en-us"):
    subprocess.run(["espeak-ng", "-v", voice, "-s", "140", "-w", path, text], check=True)
    return path


@pytest.fixture(scope="module")
def tiny(hub_model):
    return hub_model("openai/whisper-tiny")


@pytest.fixture(scope="module")
def sentence(tmp_path_factory):
    return speak(tmp_path_factory.mktemp("speech") / "sentence.wav", SENTENCE)


@pytest.fixture
def transcribe(nybble, tiny):
    def run(*arguments, model=tiny):
        output = nybble("transcribe", "-m", model, "--format", "json", *arguments)
        return [json.loads(line) for line in output.splitlines()]

    return run


@pytest.fixture
def inside(nybble, tiny, tmp_path):
    def run(audio, *tokens):
        Program(nybble.path.parents[1] / "tests/speech_driver")(tiny, audio, tmp_path, *tokens)
        return {path.stem: np.load(path) for path in tmp_path.glob("*.npy")}

    return run


def test_channels_are_mixed_and_resampled(inside, tmp_path):
    def tone(hertz, rate):
        return 0.5 * np.sin(2 * np.pi * hertz * np.arange(2 * rate) / rate)

    # The second tone is too high for the new rate, and must not fold back.
    stereo = np.stack([tone(440, 44100), tone(12000, 44100)], axis=1)
    samples = inside(write_wav(tmp_path / "tones.wav", stereo, 44100))["samples"]
    assert len(samples) == 2 * RATE
    np.testing.assert_allclose(samples[500:-500], tone(440, RATE)[500:-500] / 2, atol=1e-4)


def test_formats_in_one_batch_with_damaged_files(nybble, tiny, sentence, tmp_path):
    good = [tmp_path / f"good.{ending}" for ending in ("flac", "mp3", "ogg")]
    for path in good:
        subprocess.run(["sndfile-convert", sentence, path], check=True)
    damaged = {
        "cut.wav": sentence.read_bytes()[:50000],
        "cut.flac": good[0].read_bytes()[:30000],
        "text.mp3": b"This is no sound.\n" * 9,
        "empty.wav": b"",
    }
    for name, content in damaged.items():
        (tmp_path / name).write_bytes(content)
    bad = [tmp_path / name for name in [*damaged, "missing.wav"]]
    result = nybble.run("transcribe", "-m", tiny, "--format", "json", good[0], *bad, *good[1:])
    assert result.returncode == 1
    transcripts = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(t["file"], words_of(t["text"])) for t in transcripts] == [(str(p), words_of(SENTENCE)) for p in good]
    assert all(f"nybble: {path}: " in result.stderr for path in bad)


def test_a_pipe_of_unknown_length(nybble, tiny):
    stream = subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", SENTENCE], capture_output=True).stdout
    with nybble.start("transcribe", "-m", tiny, "-") as process:
        assert words_of(process.communicate(stream, 300)[0].decode()) == words_of(SENTENCE)


def test_nothing_is_invented(transcribe, sentence, tmp_path):
    speech, rate = read_wav(sentence)
    hiss = np.random.default_rng(0).normal(0, 0.02, 40 * RATE)
    quiet = [np.zeros(0), np.zeros(150), np.zeros(8000), np.zeros(70 * RATE), hiss[:150], hiss[:8000], hiss]
    files = [write_wav(tmp_path / f"{i}.wav", samples) for i, samples in enumerate(quiet)]
    padded = write_wav(tmp_path / "padded.wav", np.pad(speech, 40 * rate), rate)
    *silent, spoken = transcribe(*files, padded)
    assert [t["text"] for t in silent] == [""] * len(quiet)
    assert words_of(spoken["text"]) == words_of(SENTENCE)
    assert 39.5 < spoken["segments"][0]["start"] < 40.5


def test_a_long_file_loses_and_doubles_nothing(transcribe, tmp_path):
    lines = [f"Yesterday in the morning, I saw a very big {animal} in front of the house." for animal in ANIMALS]
    parts = [read_wav(speak(tmp_path / "line.wav", f"{line} {SENTENCE}"))[0] for line in lines]
    audio = write_wav(tmp_path / "long.wav", np.concatenate(parts), 22050)
    (transcript,) = transcribe(audio, "--word-timestamps")
    assert transcript["duration"] > 60
    words = [word for segment in transcript["segments"] for word in segment["words"]]
    assert words_of(" ".join(word["text"] for word in words)) == words_of(transcript["text"])
    for word in ("yesterday", "morning", "house", "today"):
        assert words_of(transcript["text"]).count(word) == len(lines)
    ends = [word["end"] for word in words if words_of(word["text"]) == ["morning"]]
    starts = np.cumsum([0, *map(len, parts[:-1])]) / 22050
    phrase = len(read_wav(speak(tmp_path / "line.wav", "Yesterday in the morning,"))[0]) / 22050
    np.testing.assert_allclose(ends, starts + phrase, atol=0.5)
    assert transcribe(audio, "--word-timestamps", "--batch", 2) == [transcript]


def test_real_repeats_stay_and_loops_end(transcribe, sentence, tmp_path):
    speech, rate = read_wav(sentence)
    repeated = write_wav(tmp_path / "repeated.wav", np.tile(speech, 6), rate)
    endless = speak(tmp_path / "endless.wav", "thank you " * 45)
    kept, cut = transcribe(repeated, endless, "-l", "en", "--no-fallback")
    assert words_of(kept["text"]) == words_of(SENTENCE) * 6
    assert 0 < words_of(cut["text"]).count("thank") <= 45


def test_language_and_translation(transcribe, sentence, tmp_path):
    text = "Guten Morgen. Ich habe eine Frage. Vielen Dank für die Hilfe, das ist sehr gut."
    german = speak(tmp_path / "de.wav", text, "de")
    transcripts = transcribe(sentence, german)
    assert [t["language"] for t in transcripts] == ["en", "de"]
    assert "hilfe" in words_of(transcripts[1]["text"])
    assert "thank" in words_of(transcribe(german, "-l", "de", "--translate")[0]["text"])


def test_a_prompt_sets_the_style(transcribe, sentence):
    prompt = "so we went to the shop and then we came home and had some tea and i said"
    assert "," in transcribe(sentence)[0]["text"]
    assert transcribe(sentence, "--prompt", prompt, "-bs", 3)[0]["text"].startswith("thank you for coming today and")


def test_subtitles(nybble, tiny, sentence, tmp_path):
    srt = nybble("transcribe", "-m", tiny, sentence, "--format", "srt")
    assert re.fullmatch(r"(\d+\n00:00:0\d,\d{3} --> 00:00:0\d,\d{3}\n\S.*\n\n)+", srt)
    nybble("transcribe", "-m", tiny, sentence, "--format", "vtt", "-o", tmp_path / "out")
    cues = re.sub(r"(?m)^\d+\n", "", re.sub(r",(\d{3})", r".\1", srt))
    assert (tmp_path / "out/sentence.vtt").read_text() == "WEBVTT\n\n" + cues


def test_a_quantized_gguf(nybble, tiny, transcribe, sentence, tmp_path):
    nybble("quantize", tiny, tmp_path / "m.gguf", "Q8_0")
    assert words_of(transcribe(sentence, "-bs", 5, model=tmp_path / "m.gguf")[0]["text"]) == words_of(SENTENCE)


def write_whisper_bin(folder, path):
    from gguf.vocab import bytes_to_unicode
    from safetensors.numpy import load_file

    # Each in turn replaces a part of a name.
    names = """model. -  layers blocks  self_attn_layer_norm attn_ln  encoder_attn_layer_norm cross_attn_ln
        self_attn attn  encoder_attn cross_attn  q_proj query  k_proj key  v_proj value  out_proj out  fc1 mlp.0
        fc2 mlp.2  final_layer_norm mlp_ln  encoder.layer_norm encoder.ln_post  layer_norm ln
        embed_positions.weight positional_embedding  embed_tokens token_embedding"""
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    ranks = json.loads((folder / "vocab.json").read_text())
    pieces = [bytes(byte_of[letter] for letter in token) for token in sorted(ranks, key=ranks.get)]
    with path.open("wb") as file:
        file.write(b"lmgg" + struct.pack("13i", 51865, 1500, 384, 6, 4, 448, 384, 6, 4, 80, 1, 80, 201))
        file.write(bytes(80 * 201 * 4) + struct.pack("i", len(pieces)))
        file.writelines(struct.pack("i", len(piece)) + piece for piece in pieces)
        for name, values in load_file(folder / "model.safetensors").items():
            for old, new in re.findall(r"(\S+) (\S+)", names):
                name = name.replace(old, new.strip("-"))
            shape = (1, len(values)) if re.search(r"conv\d.bias", name) else values.shape[::-1]
            file.write(struct.pack(f"{3 + len(shape)}i", len(shape), len(name), values.ndim > 1, *shape))
            file.write(name.encode() + values.astype("f2" if values.ndim > 1 else "f4").tobytes())


def test_a_file_of_whisper_cpp(nybble, tiny, transcribe, sentence, tmp_path):
    model = tmp_path / "ggml-tiny.bin"
    write_whisper_bin(tiny, model)
    assert words_of(transcribe(sentence, "--prompt", "Good morning.", model=model)[0]["text"]) == words_of(SENTENCE)
    model.write_bytes(model.read_bytes()[:5_000_000])
    assert re.search("ggml-tiny.bin: tensor .* partial download", nybble.fails("transcribe", "-m", model, sentence))


def test_refusals(nybble, tiny, sentence):
    assert "no language 'xx'" in nybble.fails("transcribe", "-m", tiny, sentence, "-l", "xx")
    assert "the prompt has" in nybble.fails("transcribe", "-m", tiny, sentence, "--prompt", "word " * 300)
    assert "takes no sound" in nybble.fails("transcribe", "--synthetic", "llama-tiny:Q8_0", sentence)
    assert "use nybble transcribe" in nybble.fails("run", "-m", tiny, "-p", "Hello")
    assert "--output-dir" in nybble.fails("transcribe", "-m", tiny, sentence, sentence, "--format", "srt", status=2)
    assert "install the ffmpeg" in nybble.fails("transcribe", "-m", tiny, __file__, env={"PATH": "/nowhere"})


def test_bench(nybble):
    shape = "whisper-base:Q8_0:layers=1,width=128,heads=2,key_heads=2"
    rows = json.loads(nybble("bench", "--synthetic", shape, "--sequences", "1,2", "-r", 1, "--json"))
    assert [(row["test"], row["sequences"]) for row in rows] == [("encode", 1), ("decode", 1), ("decode", 2)]


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is missing")
def test_m4a_and_opus(transcribe, sentence, tmp_path):
    files = [tmp_path / "a; b.m4a", tmp_path / "a.opus"]
    for path in files:
        subprocess.run(["ffmpeg", "-v", "error", "-i", sentence, "-ac", "2", path], check=True)
    assert [words_of(t["text"]) for t in transcribe(*files)] == [words_of(SENTENCE)] * 2


@pytest.mark.full
@pytest.mark.parametrize("size", ["tiny", "base", "small"])
def test_a_real_recording(transcribe, hub_model, shared_data, size):
    (transcript,) = transcribe(shared_data / "jfk.wav", model=hub_model(f"openai/whisper-{size}"))
    assert words_of(transcript["text"]) == JFK.split()


@pytest.mark.full
def test_mel_and_logits_agree_with_transformers(inside, tiny, sentence):
    import torch
    from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

    tokens = [50258, 50259, 50359, 50364, *np.random.default_rng(0).integers(0, 5000, 70).tolist()]
    ours = inside(sentence, *tokens)
    mel = WhisperFeatureExtractor()(ours["samples"], sampling_rate=RATE, return_tensors="pt").input_features
    with torch.no_grad():
        model = WhisperForConditionalGeneration.from_pretrained(tiny)
        logits = model(mel, decoder_input_ids=torch.tensor([tokens])).logits.numpy().ravel()
    mel_error = np.abs(ours["mel"] - mel[0].T.numpy().ravel()).max()
    logit_error = np.linalg.norm(ours["logits"] - logits) / np.linalg.norm(logits)
    print(mel_error, logit_error)
    assert mel_error < 1e-3
    assert logit_error < 1e-4
