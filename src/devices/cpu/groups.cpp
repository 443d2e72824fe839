#include "devices/cpu/groups.h"

#include <utility>

#include "devices/cpu/indexed_rows.h"

namespace nybble::cpu {

ExpertGroups::ExpertGroups(const Operand& ids, int64_t experts, int64_t most_tokens, std::byte* scratch)
    : order_(reinterpret_cast<int64_t*>(scratch)) {
  const auto for_each_pair = [&](const auto& action) {
    for (int64_t token = 0, pair = 0; token < ids.sizes[2]; ++token) {
      for (int64_t slot = 0; slot < ids.sizes[3]; ++slot, ++pair)
        action(pair, index_at("expert_linear", ids, ids.row(0, 0, token) + slot * ids.strides[3], experts));
    }
  };
  int64_t* ends = order_ + ids.sizes[2] * ids.sizes[3];
  auto* groups = reinterpret_cast<Group*>(ends + experts);
  std::fill_n(ends, experts, 0);
  for_each_pair([&](int64_t /*pair*/, int64_t expert) { ++ends[expert]; });
  size_t count = 0;
  for (int64_t expert = 0, first = 0; expert < experts; ++expert) {
    const int64_t end = first + std::exchange(ends[expert], first);
    for (; first < end; first = groups[count++].tokens.end)
      groups[count] = {expert, {first, std::min(end, first + most_tokens)}};
  }
  for_each_pair([&](int64_t pair, int64_t expert) { order_[ends[expert]++] = pair; });
  groups_ = {groups, count};
}

}  // namespace nybble::cpu
