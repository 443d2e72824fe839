#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <random>
#include <string>

#include "base/output_file.h"
#include "files/tensor_file.h"
#include "nybble/error.h"

namespace nybble {

/// A test with a folder of its own.
class ScratchTest : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directory(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  const std::filesystem::path& folder() const { return folder_; }

  std::filesystem::path save(const std::string& name, std::string_view bytes) const {
    std::filesystem::remove(folder_ / name);
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
    return folder_ / name;
  }

  /// Opens damaged copies of `good`. Each must be refused with an Error that names it, or have sound tensors.
  template <class File>
  void open_mutations(const std::string& good, size_t header_size, const std::function<void(const File&)>& use = {}) {
    constexpr int kRounds = 3000;
    constexpr std::string_view kTellingBytes("\0\1\x7f\x80\xff-9\"[]{}", 12);
    std::mt19937 random(1);
    int refused = 0;
    for (int round = 0; round < kRounds; ++round) {
      std::string bytes = good;
      for (unsigned edits = 1 + random() % 3; edits > 0; --edits)
        bytes[random() % header_size] = random() % 2 ? random() : kTellingBytes[random() % kTellingBytes.size()];
      try {
        const File file(save("mutant", bytes));
        for (const TensorEntry& tensor : file.tensors()) {
          ASSERT_EQ(tensor.bytes.size(), byte_size(tensor.type, tensor.shape));
          ASSERT_NE(bytes.find(as_text(tensor.bytes)), std::string::npos);
        }
        if (use) use(file);
      } catch (const Error& error) {
        ASSERT_NE(std::string_view(error.what()).find("mutant: "), std::string::npos) << error.what();
        ++refused;
      }
    }
    EXPECT_GT(refused, kRounds / 4);
    EXPECT_LT(refused, kRounds);
  }

 private:
  std::filesystem::path folder_ = temporary_name(std::filesystem::temp_directory_path() / "");
};

/// Whether `work` throws an Error whose message holds every one of `parts`.
inline testing::AssertionResult fails_with(const std::function<void()>& work, const std::vector<std::string>& parts) {
  try {
    work();
  } catch (const Error& error) {
    for (const std::string& part : parts)
      if (std::string_view(error.what()).find(part) == std::string::npos)
        return testing::AssertionFailure() << "'" << part << "' is not in: " << error.what();
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace nybble
