#include "files/gguf.h"

#include "files/gguf_writer.h"
#include "files/scratch.h"

namespace nybble {
namespace {

using namespace std::string_literals;

// The bytes of a file, put together from the specification and not by our writer.
std::string little(uint64_t value, int size) {
  std::string bytes;
  for (int index = 0; index < size; ++index) bytes += static_cast<char>(value >> (8 * index));
  return bytes;
}
std::string u32(uint32_t value) { return little(value, 4); }
std::string u64(uint64_t value) { return little(value, 8); }
std::string text(const std::string& value) { return u64(value.size()) + value; }
std::string key(const std::string& name, uint32_t type, const std::string& value) {
  return text(name) + u32(type) + value;
}
std::string tensor(const std::string& name, const std::vector<uint64_t>& sizes, uint32_t type = 0,
                   uint64_t offset = 0) {
  std::string bytes = text(name) + u32(sizes.size());
  for (const uint64_t size : sizes) bytes += u64(size);
  return bytes + u32(type) + u64(offset);
}

struct Parts {
  std::vector<std::string> keys;
  std::vector<std::string> tensors;
  std::string data = std::string(128, 'x');
  uint32_t version = 3;
  size_t alignment = 32;

  std::string bytes() const {
    std::string all = "GGUF" + u32(version) + u64(tensors.size()) + u64(keys.size());
    for (const std::string& part : keys) all += part;
    for (const std::string& part : tensors) all += part;
    while (all.size() % alignment != 0) all += '\0';
    return all + data;
  }
};

Parts sample() {
  return {.keys = {key("count", 4, u32(300)), key("below", 3, little(-2, 2)), key("half", 6, u32(0x3f000000)),
                   key("yes", 7, "\1"), key("name", 8, text("a\0b"s)),
                   key("words", 9, u32(8) + u64(2) + text("one") + text("")),
                   key("nested", 9, u32(9) + u64(2) + u32(0) + u64(2) + "\1\2" + u32(0) + u64(0)),
                   key("huge", 10, u64(~uint64_t{0}))},
          .tensors = {tensor("matrix", {3, 2}), tensor("none", {0, 2}, 0, 32), tensor("blocks", {64}, 8, 32)},
          .data = std::string(24, 'm') + std::string(8, '\0') + std::string(68, 'b')};
}

Parts shard(int index, int count, int tensors_in_all) {
  return {.keys = {key("split.no", 2, little(index, 2)), key("split.count", 2, little(count, 2)),
                   key("split.tensors.count", 5, u32(tensors_in_all))},
          .tensors = {tensor("t" + std::to_string(index), {1})}};
}

class Gguf : public ScratchTest {
 protected:
  testing::AssertionResult refuses_bytes(const std::string& bytes, std::vector<std::string> parts) {
    parts.emplace_back("bad.gguf: ");
    return fails_with([&] { const GgufFile file(save("bad.gguf", bytes)); }, parts);
  }
  testing::AssertionResult refuses(const Parts& file, const std::vector<std::string>& parts) {
    return refuses_bytes(file.bytes(), parts);
  }
};

TEST_F(Gguf, ReadsTensorsInNumPyOrder) {
  for (const uint32_t version : {2, 3}) {
    Parts parts = sample();
    parts.version = version;
    const GgufFile file(save("m.gguf", parts.bytes()));
    EXPECT_EQ(file.version(), version);
    EXPECT_EQ(file.at("matrix").shape, Shape({2, 3}));
    EXPECT_EQ(as_text(file.at("matrix").bytes), std::string(24, 'm'));
    EXPECT_EQ(file.at("blocks").type, Type::Q8_0);
    file.release(file.at("blocks").bytes);
    EXPECT_EQ(as_text(file.at("blocks").bytes), std::string(68, 'b'));
    EXPECT_EQ(file.find("other"), nullptr);
    EXPECT_TRUE(fails_with([&] { file.at("other"); }, {"m.gguf", "'other'"}));
  }
}

TEST_F(Gguf, ConvertsMetadataOnlyWithoutLoss) {
  const GgufMetadata metadata = GgufFile(save("m.gguf", sample().bytes())).metadata();
  EXPECT_EQ(metadata.get<int64_t>("count"), 300);
  EXPECT_EQ(metadata.get<float>("below"), -2);
  EXPECT_EQ(metadata.get("half", 1.0f), 0.5f);
  EXPECT_EQ(metadata.get("absent", 7), 7);
  EXPECT_EQ(metadata.find<bool>("yes"), true);
  EXPECT_EQ(metadata.find<bool>("absent"), std::nullopt);
  EXPECT_EQ(metadata.get<uint64_t>("huge"), ~uint64_t{0});
  EXPECT_EQ(metadata.get<std::string>("name"), "a\0b"s);
  EXPECT_EQ(metadata.get<std::vector<std::string>>("words"), std::vector({"one"s, ""s}));
  EXPECT_EQ(metadata.get<std::vector<std::vector<int>>>("nested"), std::vector<std::vector<int>>({{1, 2}, {}}));

  EXPECT_TRUE(fails_with([&] { metadata.get<int>("absent"); }, {"m.gguf: key 'absent' is missing"}));
  EXPECT_TRUE(fails_with([&] { metadata.get<uint8_t>("count"); }, {"'count'", "300", "255"}));
  EXPECT_TRUE(fails_with([&] { metadata.get<size_t>("below"); }, {"'below'", "-2"}));
  EXPECT_TRUE(fails_with([&] { metadata.get<int64_t>("huge"); }, {"'huge'"}));
  EXPECT_TRUE(fails_with([&] { metadata.get("half", 1); }, {"'half'", "float32"}));
  EXPECT_TRUE(fails_with([&] { metadata.get<std::vector<int>>("words"); }, {"'words'", "string"}));
  EXPECT_TRUE(fails_with([&] { metadata.get<std::vector<int>>("count"); }, {"'count'", "array"}));
}

TEST_F(Gguf, TakesAnyAlignment) {
  for (const uint32_t alignment : {1, 8, 24, 4096}) {
    const Parts parts{.keys = {key("general.alignment", 4, u32(alignment))},
                      .tensors = {tensor("t", {1}, 0, alignment)},
                      .data = std::string(alignment, '\0') + "abcd",
                      .alignment = alignment};
    EXPECT_EQ(as_text(GgufFile(save("m.gguf", parts.bytes())).at("t").bytes), "abcd");
  }
}

TEST_F(Gguf, NamesWhatAWrongFileIs) {
  EXPECT_TRUE(refuses_bytes("", {"empty"}));
  EXPECT_TRUE(refuses_bytes("GG", {"partial download"}));
  EXPECT_TRUE(refuses_bytes("\xef\xbb\xbf\r\n<!DOCTYPE html><html>", {"web page"}));
  EXPECT_TRUE(refuses_bytes("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", {"Git LFS pointer"}));
  EXPECT_TRUE(refuses_bytes("Entry not found\n", {"\"Entry not found\""}));
  EXPECT_TRUE(refuses_bytes(std::string(100, '\0'), {"unfinished download"}));
  EXPECT_TRUE(refuses_bytes("tjgg" + u64(3), {"before GGUF"}));
  EXPECT_TRUE(refuses_bytes(u64(2) + "{}", {"safetensors"}));
  EXPECT_TRUE(refuses({.version = 1}, {"version 1"}));
  EXPECT_TRUE(refuses({.version = 4}, {"version 4"}));
  EXPECT_TRUE(refuses({.version = 0x03000000}, {"big-endian"}));
  EXPECT_TRUE(fails_with([&] { const GgufFile file(folder()); }, {"folder"}));
  EXPECT_TRUE(fails_with([&] { const GgufFile file(folder() / "no.gguf"); }, {"no.gguf", "No such file"}));
}

TEST_F(Gguf, RefusesEveryPartialDownload) {
  const std::string whole = sample().bytes();
  for (size_t size = 1; size < whole.size(); ++size)
    ASSERT_TRUE(refuses_bytes(whole.substr(0, size), {"partial download"}));
  EXPECT_TRUE(refuses_bytes(whole.substr(0, whole.size() - 5),
                            {"'blocks'", std::to_string(whole.size()), std::to_string(whole.size() - 5)}));
}

TEST_F(Gguf, RefusesHostileMetadata) {
  const uint64_t huge = uint64_t{1} << 62;
  EXPECT_TRUE(refuses_bytes("GGUF" + u32(3) + u64(0) + u64(huge), {"keys cannot fit"}));
  EXPECT_TRUE(refuses({.keys = {u64(huge)}}, {"name of key 0"}));
  EXPECT_TRUE(refuses({.keys = {key(std::string(70000, 'k'), 0, "1")}}, {"70000 bytes long"}));
  EXPECT_TRUE(refuses({.keys = {key("k", 8, u64(-1))}}, {"'k'", "cannot fit"}));
  EXPECT_TRUE(refuses({.keys = {key("k", 9, u32(4) + u64(huge))}}, {"'k'", "cannot fit"}));
  EXPECT_TRUE(refuses({.keys = {key("k", 13, "")}}, {"'k'", "13"}));
  EXPECT_TRUE(refuses({.keys = {key("k", 0, "1"), key("k", 0, "2")}}, {"'k' appears twice"}));
  EXPECT_TRUE(refuses({.keys = {key("general.alignment", 4, u32(0))}}, {"general.alignment"}));
  EXPECT_TRUE(refuses({.keys = {key("general.alignment", 8, text("32"))}}, {"general.alignment"}));
  std::string nested;
  for (int depth = 0; depth < 100000; ++depth) nested += u32(9) + u64(1);
  EXPECT_TRUE(refuses({.keys = {key("k", 9, nested)}}, {"nested"}));
}

TEST_F(Gguf, RefusesHostileTensors) {
  const uint64_t large = uint64_t{1} << 32;
  EXPECT_TRUE(refuses_bytes("GGUF" + u32(3) + u64(large) + u64(0), {"tensors cannot fit"}));
  EXPECT_TRUE(refuses({.tensors = {tensor("t", {1, 1, 1, 1, 1})}}, {"'t'", "5 dimensions"}));
  EXPECT_TRUE(refuses({.tensors = {tensor("t", {large, large})}}, {"'t'", "too many"}));
  EXPECT_TRUE(refuses({.tensors = {tensor("t", {~uint64_t{0}})}}, {"'t'", "negative"}));
  EXPECT_TRUE(refuses({.tensors = {tensor("t", {16, 2}, 8)}}, {"'t'", "multiple of 32"}));
  EXPECT_TRUE(refuses({.tensors = {tensor("t", {32}, 31)}}, {"'t'", "Q4_0_4_4", "retired"}));
  EXPECT_TRUE(refuses({.tensors = {tensor("t", {32}, 256)}}, {"'t'", "256"}));
  EXPECT_TRUE(refuses({.tensors = {tensor("t", {1}, 0, -32)}}, {"'t'", "overflows"}));
  EXPECT_TRUE(refuses({.tensors = {tensor("t", {1}, 0, 4)}}, {"'t'", "alignment"}));
  EXPECT_TRUE(refuses({.tensors = {tensor("t", {1}), tensor("t", {1}, 0, 32)}}, {"two tensors are named 't'"}));
  EXPECT_TRUE(refuses({.tensors = {tensor("b", {1}, 0, 32), tensor("a", {9})}}, {"'a' and 'b' overlap"}));
}

void walk(GgufValue value) {
  if (value.type() == GgufType::kArray) value.for_each(walk);
}

TEST_F(Gguf, SurvivesMutations) {
  const std::string good = sample().bytes();
  open_mutations<GgufFile>(good, good.size() - sample().data.size(), [](const GgufFile& file) {
    for (const GgufMetadata::Entry& entry : file.metadata().entries()) walk(entry.value());
  });
}

TEST_F(Gguf, JoinsShards) {
  const auto first = save("m-00001-of-00003.gguf", shard(0, 3, 3).bytes());
  const auto last = save("m-00003-of-00003.gguf", shard(2, 3, 3).bytes());
  const auto open_first = [&] { const GgufFile file(first); };
  EXPECT_TRUE(fails_with(open_first, {"m-00002-of-00003.gguf", "missing"}));
  save("m-00002-of-00003.gguf", shard(2, 3, 3).bytes());
  EXPECT_TRUE(fails_with(open_first, {"m-00002-of-00003.gguf", "shard 3 of 3"}));

  save("m-00002-of-00003.gguf", shard(1, 3, 3).bytes());
  for (const auto& path : {first, last}) {
    const GgufFile file(path);
    ASSERT_EQ(file.tensors().size(), 3);
    EXPECT_EQ(file.tensors()[1].name, "t1");
    EXPECT_EQ(file.metadata().get<int>("split.no"), 0);
  }
  save("m-00001-of-00003.gguf", shard(0, 3, 4).bytes());
  EXPECT_TRUE(fails_with(open_first, {"3 tensors instead of 4"}));
  EXPECT_TRUE(refuses(shard(0, 3, 3), {"-00001-of-00003.gguf"}));
}

TEST_F(Gguf, WriterGivesTheSpecifiedBytesFromPiecesOfAnySize) {
  GgufMetadata metadata;
  metadata.set("split.count", uint16_t{2});
  metadata.set("count", "replaced below");
  metadata.set("below", int16_t{-2});
  metadata.set("half", 0.5f);
  metadata.set("yes", true);
  metadata.set("name", "a\0b"s);
  metadata.set("words", std::vector{"one"s, ""s});
  metadata.set("nested", std::vector<std::vector<uint8_t>>{{1, 2}, {}});
  metadata.set("huge", ~uint64_t{0});
  metadata.set("count", uint32_t{300});
  const std::vector<TensorEntry> tensors = {
      {"matrix", Type::F32, {2, 3}}, {"none", Type::F32, {2, 0}}, {"blocks", Type::Q8_0, {64}}};
  const std::string data = std::string(24, 'm') + std::string(68, 'b');

  for (const size_t piece : {1, 7, 24, 92}) {
    GgufWriter writer(folder() / "out.gguf", metadata, tensors);
    for (size_t at = 0; at < data.size(); at += piece)
      writer.write(std::as_bytes(std::span(std::string_view(data).substr(at, piece))));
    writer.commit();
    EXPECT_EQ(read_file(folder() / "out.gguf"), sample().bytes() + std::string(28, '\0'));
  }
}

TEST_F(Gguf, WriterLeavesNothingAfterAMistake) {
  const auto write = [&](const std::vector<TensorEntry>& tensors, size_t size) {
    GgufWriter writer(folder() / "out.gguf", GgufMetadata(), tensors);
    writer.write(std::vector<std::byte>(size));
    writer.commit();
  };
  const TensorEntry pair{"t", Type::F32, {2}};
  EXPECT_TRUE(fails_with([&] { write({pair}, 7); }, {"0 of 1"}));
  EXPECT_TRUE(fails_with([&] { write({pair}, 9); }, {"past the last"}));
  EXPECT_TRUE(fails_with([&] { write({pair, pair}, 16); }, {"named 't'"}));
  EXPECT_TRUE(fails_with([&] { write({{"t", Type::Q8_0, {2, 16}}}, 34); }, {"'t'", "32"}));
  EXPECT_TRUE(std::filesystem::is_empty(folder()));
}

}  // namespace
}  // namespace nybble
