#include "files/safetensors.h"

#include <nlohmann/json.hpp>

#include "files/byte_reader.h"
#include "files/json.h"
#include "files/scratch.h"

namespace nybble {
namespace {

constexpr std::string_view kData = "0123456789abcdef";

std::string entry(std::string_view name, std::string_view type, std::string_view shape, std::string_view range) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, type, shape, range);
}

std::string file_with(const std::string& entries) {
  std::string bytes;
  append_string(bytes, "{" + entries + "}");
  return bytes.append(kData);
}

std::string sample_file() {
  return file_with(R"("__metadata__":{"format":"pt"},)" + entry("z", "BF16", "2,3", "0,12") + "," +
                   entry("a", "F32", "", "12,16"));
}

class Safetensors : public ScratchTest {
 protected:
  testing::AssertionResult refuses(const std::string& bytes, std::vector<std::string> parts) {
    parts.emplace_back("bad.safetensors: ");
    return fails_with([&] { const SafetensorsFile file(save("bad.safetensors", bytes)); }, parts);
  }
  testing::AssertionResult folder_fails_with(const std::vector<std::string>& parts) {
    return fails_with([&] { const SafetensorsFile file(folder()); }, parts);
  }
};

TEST_F(Safetensors, ListsTensorsInTheOrderOfTheirBytes) {
  save("model.safetensors", sample_file());
  const SafetensorsFile file(folder());
  ASSERT_EQ(file.tensors().size(), 2);
  EXPECT_EQ(file.tensors()[0].name, "z");
  EXPECT_EQ(file.at("z").type, Type::BF16);
  EXPECT_EQ(file.at("z").shape, Shape({2, 3}));
  EXPECT_EQ(as_text(file.at("a").bytes), "cdef");
}

TEST_F(Safetensors, AnUnreadableTensorFailsOnlyWhenAskedFor) {
  const SafetensorsFile file(
      save("m", file_with(entry("mask", "BOOL", "4", "0,4") + "," + entry("deep", "F32", "1,1,1,1,1", "4,8"))));
  EXPECT_TRUE(file.tensors().empty());
  EXPECT_TRUE(fails_with([&] { file.find("mask"); }, {"'mask'", "BOOL"}));
  EXPECT_TRUE(fails_with([&] { file.at("deep"); }, {"'deep'", "dimensions"}));
}

TEST_F(Safetensors, NamesWhatAWrongFileIs) {
  EXPECT_TRUE(refuses("", {"empty"}));
  EXPECT_TRUE(refuses("<html><body>Sign in", {"web page"}));
  EXPECT_TRUE(refuses("version https://git-lfs.github.com/spec/v1\n", {"Git LFS pointer"}));
  EXPECT_TRUE(refuses("PK\3\4 and so on", {"PyTorch"}));
  const std::string whole = sample_file();
  for (size_t size = 1; size < whole.size(); ++size) ASSERT_TRUE(refuses(whole.substr(0, size), {"partial download"}));
}

TEST_F(Safetensors, RefusesHostileHeaders) {
  const std::string one = entry("t", "F32", "1", "0,4");
  EXPECT_TRUE(refuses(std::string("\xff\xff\xff\xff\0\0\0\0{}", 10), {"4294967295"}));
  EXPECT_TRUE(refuses(file_with(one + ","), {"not valid JSON"}));
  EXPECT_TRUE(refuses(file_with(R"("t":)" + std::string(100000, '[') + std::string(100000, ']')), {"nested"}));
  EXPECT_TRUE(refuses(file_with(R"("t":3)"), {"'t'", "data_offsets"}));
  EXPECT_TRUE(refuses(file_with(one + "," + entry("t", "F32", "1", "4,8")), {"two tensors are named 't'"}));
  EXPECT_TRUE(refuses(file_with(one + "," + entry("u", "F32", "1", "2,6")), {"overlap"}));
  EXPECT_TRUE(refuses(file_with(entry("t", "F32", "2", "0,4")), {"'t'", "takes 8 bytes", "has 4"}));
  EXPECT_TRUE(refuses(file_with(entry("t", "F32", "4294967296,4294967296", "0,0")), {"'t'", "too many"}));
  for (const char* shape : {"-1", "1.0", "\"1\"", "18446744073709551615"})
    EXPECT_TRUE(refuses(file_with(entry("t", "F32", shape, "0,4")), {"'t'", "shape"}));
  for (const char* range : {"4,0", "0", "-4,0", "0,18446744073709551615"})
    EXPECT_TRUE(refuses(file_with(entry("t", "F32", "1", range)), {"'t'", "data_offsets"}));
}

TEST_F(Safetensors, SurvivesMutations) {
  open_mutations<SafetensorsFile>(sample_file(), sample_file().size() - kData.size());
}

TEST_F(Safetensors, JoinsShardsOfItsOwnFolder) {
  EXPECT_TRUE(folder_fails_with({"model.safetensors"}));
  save("pytorch_model.bin", "");
  EXPECT_TRUE(folder_fails_with({"pickle"}));
  save("model.safetensors.index.json", R"({"weight_map": {"t": "../1.safetensors"}})");
  EXPECT_TRUE(folder_fails_with({"'../1.safetensors'", "same folder"}));
  save("model.safetensors.index.json", R"({"weight_map": {"a": "1.safetensors", "t": "2.safetensors"}})");
  save("1.safetensors", sample_file());
  EXPECT_TRUE(folder_fails_with({"2.safetensors", "missing"}));
  save("2.safetensors", sample_file());
  EXPECT_TRUE(folder_fails_with({"2.safetensors", "two tensors are named"}));
  save("2.safetensors", file_with(entry("t", "I64", "2", "0,16")));
  EXPECT_EQ(SafetensorsFile(folder()).tensors().size(), 3);
  save("model.safetensors.index.json", R"({"weight_map": {"a": ")" + std::string(300, 'y') + R"(.safetensors"}})");
  EXPECT_TRUE(folder_fails_with({"name too long"}));
}

using Json = ScratchTest;

TEST_F(Json, ReadsFilesAsEditorsSaveThemOrSaysWhyNot) {
  EXPECT_EQ(read_json(save("c.json", "\xef\xbb\xbf{\r\n\"a\": 1\r\n}\r\n")).dump(), R"({"a":1})");
  EXPECT_TRUE(fails_with([&] { read_json(save("c.json", "{\n\"a\": }")); }, {"c.json", "line 2"}));
  EXPECT_TRUE(fails_with([&] { read_json(save("c.json", "\xff\xfe{")); }, {"c.json", "UTF-16"}));
  EXPECT_TRUE(fails_with([&] { read_json(save("c.json", "version https://git-lfs")); }, {"c.json", "Git LFS"}));
  EXPECT_TRUE(fails_with([&] { read_json(folder() / "no.json"); }, {"no.json", "No such file"}));
}

}  // namespace
}  // namespace nybble
