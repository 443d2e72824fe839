#include "devices/cpu/attender.h"

#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

#include "devices/cpu/fetch.h"
#include "graph/ops/alibi.h"
#include "graph/ops/rows.h"
#include "graph/ops/scalar.h"

namespace nybble::cpu {
namespace {

constexpr float kHidden = -std::numeric_limits<float>::infinity();

/// The sizes of an Attender's five buffers.
std::array<int64_t, 5> buffer_bytes(const Machine& machine, const Attention& op, int64_t rows) {
  const int64_t size = op.query.shape()[-1];
  const Tally layout = tally_layout(machine, op);
  return {padded_floats(rows * size), padded_floats(rows * layout.size()), padded_floats(rows * kKeyTile),
          padded_floats(kKeyTile * std::max(size, layout.width)), padded_floats(size * machine.floats.panel_rows)};
}

/// Where in a row the block that holds a column starts.
int64_t offset_of(Type type, int64_t column) {
  return column == 0 ? 0 : column / info(type).block_size * info(type).block_bytes;
}

const std::byte* as_bytes(const float* floats) { return reinterpret_cast<const std::byte*>(floats); }

}  // namespace

AttentionRun::AttentionRun(const Attention& attention, const Memory& memory)
    : op(attention),
      query(memory[op.query]),
      keys(memory[op.key]),
      values(memory[op.value]),
      mask(memory[op.mask]),
      positions(memory[op.positions].as<const int32_t>()),
      most_keys(op.most_keys()),
      group(query.sizes[2] / keys.sizes[2]) {
  if (!op.paging) return;
  pages = memory[op.paging->pages];
  sequences = memory[op.paging->sequences].as<const int32_t>();
}

Range AttentionRun::keys_of(int64_t token) const {
  const int64_t end = positions != nullptr ? checked_index("attention", positions[token], most_keys) + 1 : most_keys;
  return {op.window > 0 ? std::max<int64_t>(end - op.window, 0) : 0, end};
}

int64_t AttentionRun::row_of(int64_t token, int64_t key) const {
  if (!op.paging) return key;
  const int64_t size = op.paging->size;
  const int64_t sequence = checked_index("attention", sequences[token], pages.sizes[2]);
  const int64_t page = pages.as<const int32_t>()[sequence * pages.sizes[3] + key / size];
  return checked_index("attention", page, keys.sizes[1] / size) * size + key % size;
}

int64_t Attender::scratch_bytes(const Machine& machine, const Attention& op, int64_t rows) {
  int64_t total = 0;
  for (const int64_t bytes : buffer_bytes(machine, op, rows)) total += bytes;
  return total;
}

Attender::Attender(const Machine& machine, const AttentionRun& run, const Queries& queries, std::byte* scratch)
    : machine_(machine),
      softmax_(kernels<SoftmaxKernels>(machine.isa)),
      run_(run),
      queries_(queries),
      layout_(tally_layout(machine, run.op)),
      head_size_(run.query.sizes[3]),
      head_rows_(queries.tokens.size() * run.group) {
  const std::array bytes = buffer_bytes(machine, run.op, rows());
  const std::array buffers = {&scaled_, &tallies_, &scores_, &staged_};
  for (size_t i = 0; i < buffers.size(); scratch += bytes[i++]) *buffers[i] = floats_at(scratch);
  panel_ = scratch;
  const Scalar scale{Function::kScale, {run.op.scale.value_or(1)}};
  const auto query = [&](int64_t row) { return floats_at(row_at(run.query, index_of(row))); };
  for (int64_t row = 0; row < rows(); ++row) fetch(query(row), head_size_ * sizeof(float));
  for (int64_t row = 0; row < rows(); ++row)
    machine.functions.apply(scale, query(row), nullptr, scaled_ + row * head_size_, head_size_);
}

RowIndex Attender::index_of(int64_t row) const {
  return {queries_.batch, queries_.tokens.first + row % head_rows_ / run_.group,
          (queries_.key_heads.first + row / head_rows_) * run_.group + row % run_.group};
}

const float* Attender::attend(Range keys, int64_t horizon) {
  for (int64_t row = 0; row < rows(); ++row) softmax_.clear(layout_, tallies_ + row * layout_.size());
  const int64_t token = queries_.tokens.first;
  for (int64_t key = keys.first / kKeyTile * kKeyTile; key < keys.end; key += kKeyTile) {
    const Tile tile{key, run_.row_of(token, key), run_.row_of(token, key + kKeyTile < horizon ? key + kKeyTile : key)};
    if (tile.row != std::exchange(fetched_row_, tile.next_row))
      fetch_tile(tile, std::min<int64_t>(kKeyTile, keys.end - key));
    Sight seen;
    for (int64_t head = queries_.key_heads.first; head < queries_.key_heads.end; ++head) {
      if (head == queries_.key_heads.first || run_.mask.sizes[1] > 1) seen = sight(tile, head);
      if (seen.tokens.size() <= 0) continue;
      const int64_t first = (head - queries_.key_heads.first) * head_rows_ + (seen.tokens.first - token) * run_.group;
      const Range active{first, first + seen.tokens.size() * run_.group};
      score(tile, head, seen.keys, active);
      gather(tile, head, seen.keys, active, weigh(tile, head, seen, first));
    }
  }
  return tallies_;
}

Range Attender::keys_in_tile(int64_t token, const Tile& tile) const {
  const Range keys = run_.keys_of(token);
  return {std::clamp<int64_t>(keys.first - tile.first_key, 0, kKeyTile),
          std::clamp<int64_t>(keys.end - tile.first_key, 0, kKeyTile)};
}

const float* Attender::mask_of(int64_t token, int64_t head, const Tile& tile) {
  const Operand& mask = run_.mask;
  if (!mask) return nullptr;
  const std::byte* source =
      mask.row(queries_.batch % mask.sizes[0], head % mask.sizes[1], token) + tile.first_key * mask.strides[3];
  if (source != std::exchange(mask_source_, source))
    machine_.read_into(mask, source, {0, std::min<int64_t>(kKeyTile, mask.sizes[3] - tile.first_key)}, mask_.data());
  return mask_.data();
}

Attender::Sight Attender::sight(const Tile& tile, int64_t key_head) {
  Sight seen{{queries_.tokens.end, queries_.tokens.first}, {kKeyTile, 0}};
  const int64_t masks = run_.mask.sizes[1] > 1 ? run_.group : 1;
  for (int64_t token = queries_.tokens.first; token < queries_.tokens.end; ++token) {
    const Range keys = keys_in_tile(token, tile);
    bool sees = keys.size() > 0 && !run_.mask;
    for (int64_t i = 0; i < masks && keys.size() > 0 && !sees; ++i)
      sees =
          machine_.rows.maximum(mask_of(token, key_head * run_.group + i, tile) + keys.first, keys.size()) != kHidden;
    if (!sees) continue;
    seen = {{std::min(seen.tokens.first, token), token + 1},
            {std::min(seen.keys.first, keys.first), std::max(seen.keys.end, keys.end)}};
  }
  return seen;
}

const std::byte* Attender::cache_row(const Operand& cache, int64_t row, int64_t key_head) const {
  return cache.row(queries_.batch / (run_.query.sizes[0] / cache.sizes[0]), row, key_head);
}

void Attender::fetch_tile(const Tile& tile, int64_t keys) const {
  for (const Operand* cache : {&run_.keys, &run_.values}) {
    const int64_t bytes = byte_size(cache->type, cache->sizes[3]);
    const std::byte* first = cache_row(*cache, tile.row, queries_.key_heads.first);
    for (int64_t key = 0; key < keys; ++key) {
      for (int64_t head = 0; head < queries_.key_heads.size(); ++head)
        fetch(first + key * cache->strides[1] + head * cache->strides[2], bytes);
    }
  }
}

/// What to fetch of the next tile, an element for each key, while a panel's width of these keys is multiplied. If the
/// heads between them read all of it, they fetch it from start to end, which memory delivers faster.
Ahead Attender::upcoming(const Operand& cache, const Tile& tile, int64_t key_head, Range keys, int64_t column) const {
  const int64_t side = machine_.floats.panel_rows;
  const int64_t bytes = cache.strides[3];
  const int64_t size = cache.sizes[3];
  if (is_quantized(cache.type) || size % side != 0 || cache.strides[1] != queries_.key_heads.size() * size * bytes)
    return {cache_row(cache, tile.next_row + keys.first, key_head) + offset_of(cache.type, column), cache.strides[1]};
  const int64_t before = (key_head * kKeyTile + keys.first) * size + column * keys.size();
  return {cache_row(cache, tile.next_row, 0) + before * bytes, side * bytes};
}

void Attender::stage(const Operand& cache, const Tile& tile, int64_t key_head, Range keys, int64_t stride) {
  const std::byte* first = cache_row(cache, tile.row, key_head);
  for (int64_t key = keys.first; key < keys.end; ++key) {
    float* to = staged_ + key * stride;
    const std::byte* from = first + key * cache.strides[1];
    if (!machine_.rows.decode(cache.type, from, to, cache.sizes[3]))
      machine_.read_into(cache, from, {0, cache.sizes[3]}, to);
    std::fill(to + cache.sizes[3], to + stride, 0);
  }
}

void Attender::score(const Tile& tile, int64_t key_head, Range keys, Range rows) {
  const FloatKernels& floats = machine_.floats;
  keys.first -= keys.first % floats.panel_rows;
  Type type = run_.keys.type;
  const std::byte* from = cache_row(run_.keys, tile.row, key_head);
  int64_t stride = run_.keys.strides[1];
  if (is_quantized(type)) {
    stage(run_.keys, tile, key_head, keys, head_size_);
    std::tie(type, from, stride) = std::tuple(Type::F32, as_bytes(staged_), head_size_ * sizeof(float));
  }
  const int64_t element_bytes = info(type).block_bytes;
  const int64_t side = floats.panel_rows;
  const bool is_few = type == Type::F16 && rows.size() <= floats.most_row_tokens && head_size_ % 8 == 0;
  for (int64_t key = keys.first; key < keys.end; key += side) {
    const int count = static_cast<int>(std::min(side, keys.end - key));
    const bool is_one_pass = is_few && count == side;
    if (!is_one_pass) floats.interleave(type, from + key * stride, stride, count, head_size_, panel_);
    for (int64_t k = 0; k < head_size_; k += side) {
      const Ahead next = upcoming(run_.keys, tile, key_head, {key, key + side}, k);
      FloatProduct square{type,
                          panel_ + k * side * element_bytes,
                          side * element_bytes,
                          std::min(side, head_size_ - k),
                          scaled_ + rows.first * head_size_ + k,
                          head_size_,
                          rows.size(),
                          scores_ + key,
                          kKeyTile,
                          k > 0,
                          static_cast<const std::byte*>(next.first),
                          next.element_bytes};
      if (is_one_pass)
        std::tie(square.panel, square.panel_stride) = std::pair(from + key * stride + k * element_bytes, stride);
      (is_one_pass ? floats.multiply_rows : floats.multiply)(square);
    }
  }
  if (const float cap = run_.op.soft_cap; cap > 0) {
    for (const Scalar& stage :
         {Scalar{Function::kScale, {1 / cap}}, Scalar{Function::kTanh}, Scalar{Function::kScale, {cap}}})
      machine_.functions.apply(stage, scores_, nullptr, scores_, rows.size() * kKeyTile);
  }
}

/// Tells whether every row sees all of the sight's keys.
bool Attender::weigh(const Tile& tile, int64_t key_head, const Sight& seen, int64_t first_row) {
  bool all_visible = true;
  float* scores = scores_;
  float* tally = tallies_ + first_row * layout_.size();
  for (int64_t token = seen.tokens.first; token < seen.tokens.end; ++token) {
    const Range keys = keys_in_tile(token, tile);
    for (int64_t head = key_head * run_.group; head < (key_head + 1) * run_.group; ++head) {
      const TileScores row{scores, static_cast<int>(keys.first), static_cast<int>(keys.end), mask_of(token, head, tile),
                           alibi_slope(run_.op.max_bias, head, run_.query.sizes[2])};
      all_visible &= softmax_.weigh(row, layout_, tally) == seen.keys.size();
      scores += kKeyTile;
      tally += layout_.size();
    }
  }
  return all_visible;
}

void Attender::gather(const Tile& tile, int64_t key_head, Range keys, Range rows, bool all_visible) {
  const Operand& values = run_.values;
  Type type = values.type;
  const std::byte* from = cache_row(values, tile.row, key_head);
  int64_t stride = values.strides[1];
  if (is_quantized(type) || values.sizes[3] != layout_.width || !all_visible) {
    stage(values, tile, key_head, keys, layout_.width);
    std::tie(type, from, stride) = std::tuple(Type::F32, as_bytes(staged_), layout_.width * sizeof(float));
  }
  const int64_t element_bytes = info(type).block_bytes;
  const auto add = [&](Range some_keys, int64_t row, int64_t count) {
    for (int64_t column = 0; column < layout_.width; column += machine_.floats.panel_rows) {
      const Ahead next = upcoming(values, tile, key_head, {0, kKeyTile}, column);
      machine_.floats.multiply({type, from + some_keys.first * stride + column * element_bytes, stride,
                                some_keys.size(), scores_ + row * kKeyTile + some_keys.first, kKeyTile, count,
                                tallies_ + (rows.first + row) * layout_.size() + column, layout_.size(), true,
                                static_cast<const std::byte*>(next.first), next.element_bytes});
    }
  };
  if (all_visible ||
      std::isfinite(machine_.rows.sum(staged_ + keys.first * layout_.width, keys.size() * layout_.width)))
    return add(keys, 0, rows.size());
  // A hidden value may be anything, and zero times NaN is not zero.
  for (int64_t row = 0; row < rows.size(); ++row) {
    for (int64_t key = keys.first; key < keys.end; ++key) {
      if (scores_[row * kKeyTile + key] != 0) add({key, key + 1}, row, 1);
    }
  }
}

}  // namespace nybble::cpu
