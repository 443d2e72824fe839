#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "files/npy.h"
#include "files/scratch.h"

namespace nybble {
namespace {

namespace fs = std::filesystem;

using Output = ScratchTest;

ptrdiff_t count_files(const fs::path& folder) { return std::distance(fs::directory_iterator(folder), {}); }

void write_whole(const fs::path& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

TEST_F(Output, ReplacesAnOlderFileOnlyAtCommit) {
  const fs::path path = save("out", "old");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  OutputFile(path).write("abandoned");
  EXPECT_EQ(read_file(path), "old");
  write_whole(path, "new");
  EXPECT_EQ(read_file(path), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(count_files(folder()), 1);
}

TEST_F(Output, WritesThroughLinksAndIntoPipes) {
  fs::create_symlink(save("real", "old"), folder() / "link");
  write_whole(folder() / "link", "new");
  EXPECT_EQ(read_file(folder() / "real"), "new");

  const fs::path pipe = folder() / "pipe";
  ASSERT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_TRUE(fails_with([&] { const MappedFile file(pipe); }, {"pipe"}));
  const OpenFile reader(pipe, O_RDONLY | O_NONBLOCK);
  write_whole(pipe, "abc");
  std::string received(3, ' ');
  EXPECT_EQ(::read(reader.descriptor(), received.data(), received.size()), 3);
  EXPECT_EQ(received, "abc");
}

TEST_F(Output, NamesABadPathBeforeAnyWork) {
  EXPECT_TRUE(fails_with([&] { const OutputFile file(folder() / "no/out"); }, {"no/out", "No such file"}));
  EXPECT_TRUE(fails_with([&] { const OutputFile file(folder()); }, {"Is a directory"}));
  EXPECT_TRUE(fails_with([&] { const OutputFile file(""); }, {"not a name"}));
}

TEST_F(Output, NpyIsWholeOrAbsent) {
  NpyWriter writer(folder() / "out.npy", {2, 3});
  writer.write(std::vector<float>(5));
  EXPECT_TRUE(fails_with([&] { writer.commit(); }, {"out.npy", "5", "[2, 3]"}));
  EXPECT_FALSE(fs::exists(folder() / "out.npy"));
}

#ifdef __linux__
TEST_F(Output, AKilledWriterLeavesNothing) {
  if (OpenFile(::open(folder().c_str(), O_TMPFILE | O_WRONLY, 0600), "").descriptor() < 0)
    GTEST_SKIP() << "this file system has no unnamed files";
  const auto write_and_die = [&] {
    const OutputFile file(folder() / "out");
    file.write("half");
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(write_and_die(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(count_files(folder()), 0);
}

int64_t resident_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * ::sysconf(_SC_PAGESIZE);
}

using Mapping = ScratchTest;

TEST_F(Mapping, AReleasedRangeLeavesMemoryAndStaysReadable) {
  constexpr int64_t kSize = 32 << 20;
  const MappedFile file(save("large", std::string(kSize, 'x')));
  const auto is_intact = [&] { return as_text(file.bytes()).find('\0') == std::string::npos; };
  ASSERT_TRUE(is_intact());
  const int64_t before = resident_bytes();
  file.release(file.bytes().subspan(1));
  EXPECT_GT(before - resident_bytes(), kSize * 3 / 4);
  EXPECT_TRUE(is_intact());

  const std::vector<std::byte> ours(1 << 20, std::byte{1});
  file.release(ours);
  EXPECT_EQ(as_text(ours).find('\0'), std::string::npos);
}
#endif

}  // namespace
}  // namespace nybble
