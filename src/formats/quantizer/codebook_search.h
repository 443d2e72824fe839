#pragma once

#include <span>
#include <vector>

#include "formats/quantizer/lanes.h"

namespace nybble::formats {

/// Finds the entry of a codebook with the least weighted squared distance, exactly.
///
/// Half an entry takes at most 81 forms, so the distances to all forms of the front half and of the back half are
/// tabulated first. After that an entry costs one load and one comparison, for all lanes at once.
template <int span>
class CodebookSearch {
 public:
  using Entry = std::array<int8_t, span>;

  struct Match {
    Ints code;
    Floats distance;
    std::array<Floats, span> values;
  };

  explicit CodebookSearch(std::span<const Entry> codebook);

  /// Both point to `span` numbers.
  void find(const Floats* target, const Floats* importance, Match& match) const;

 private:
  static constexpr int kLevels = span == 8 ? 3 : 8;
  static constexpr int kPairs = kLevels * kLevels;
  static constexpr int kForms = span == 8 ? kPairs * kPairs : kPairs;
  using Distances = std::array<Floats, kForms>;

  /// Entries with the same front half. Their number is fixed, with repeats if need be, so that no branch is missed.
  struct Bundle {
    uint8_t front;
    std::array<uint16_t, 8> backs;  ///< Offsets into Distances, in bytes.
  };

  int form_of(std::span<const int8_t> half) const;
  void tabulate(const Floats* target, const Floats* importance, Distances& distances) const;
  void search(const Floats* target, const Floats* importance, Match& match) const;

  std::span<const Entry> codebook_;
  std::array<float, kLevels> levels_{};
  std::vector<Bundle> bundles_;
  std::vector<uint16_t> codes_;  // By front form, then back form.
};

}  // namespace nybble::formats
