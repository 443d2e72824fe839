#pragma once

#include <cstddef>
#include <cstdint>

namespace nybble {

/// Zeroed pages that cost nothing until they are written, or null. Huge pages suit memory that is all used.
std::byte* map_pages(int64_t bytes, bool huge);
void unmap_pages(std::byte* pages, int64_t bytes) noexcept;

int64_t total_host_memory();
/// What could be used without swapping, within the control group's limit.
int64_t available_host_memory();

}  // namespace nybble
