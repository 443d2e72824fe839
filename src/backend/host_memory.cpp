#include "backend/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace nybble {
namespace {

/// The number after `label` in a file of words.
int64_t labelled_number(const char* path, std::string_view label, int64_t otherwise) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (int64_t number = 0; word == label && file >> number) return number;
  }
  return otherwise;
}

}  // namespace

std::byte* map_pages(int64_t bytes, [[maybe_unused]] bool huge) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
#ifdef __linux__
  madvise(pages, bytes, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
  return static_cast<std::byte*>(pages);
}

void unmap_pages(std::byte* pages, int64_t bytes) noexcept { munmap(pages, bytes); }

int64_t total_host_memory() { return int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

int64_t available_host_memory() {
  const int64_t available = labelled_number("/proc/meminfo", "MemAvailable:", total_host_memory() / 1024) * 1024;
  if (int64_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit) {
    return std::clamp<int64_t>(limit - labelled_number("/sys/fs/cgroup/memory.stat", "anon", 0), 0, available);
  }
  return available;
}

}  // namespace nybble
