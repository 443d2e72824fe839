// whisper.cpp's files: a header of sizes, the mel filters, the text tokens, and then each tensor after its own header.
#include "engine/checkpoint/whisper_bin.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "base/open_file.h"
#include "files/byte_reader.h"
#include "models/whisper.h"
#include "text/byte_alphabet.h"
#include "text/vocabulary_gguf.h"
#include "text/word_rules.h"

namespace nybble {
namespace {

struct BinHeader {
  std::array<char, 4> magic;
  uint32_t vocabulary;
  uint32_t frames;
  uint32_t encoder_width;
  uint32_t encoder_heads;
  uint32_t encoder_layers;
  uint32_t context;
  uint32_t width;
  uint32_t heads;
  uint32_t layers;
  uint32_t bands;
  uint32_t format;  ///< The thousands are the version of the block formats.
};

constexpr uint32_t kCurrentBlockVersion = 2;
// Real tokens have a few dozen bytes at most, and the time to find a token's merges grows as the square of its length.
constexpr size_t kLongestMerged = 256;

// Each in turn replaces a part of a tensor's name.
constexpr auto kBinNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"encoder.", "a."},
    {"decoder.", ""},
    {"blocks.", "blk."},
    {"a.conv", "a.conv1d."},
    {"positional_embedding", "position_embd.weight"},
    {"token_embedding", "token_embd"},
    {"attn_ln", "attn_norm"},
    {"attn.query", "attn_q"},
    {"attn.key", "attn_k"},
    {"attn.value", "attn_v"},
    {"attn.out", "attn_output"},
    {"mlp_ln", "ffn_norm"},
    {"mlp.0", "ffn_up"},
    {"mlp.2", "ffn_down"},
    {"ln_post", "ln"},
    {"ln.", "output_norm."},
});

/// The file lists tokens by rank, and no merges. Any two tokens that spell a third merge at its rank.
std::vector<std::string> merges_by_rank(const std::vector<std::string_view>& pieces) {
  const std::unordered_set<std::string_view> known(pieces.begin(), pieces.end());
  std::vector<std::string> merges;
  for (const std::string_view piece : pieces) {
    for (size_t at = 1; at < piece.size() && piece.size() <= kLongestMerged; ++at) {
      if (known.contains(piece.substr(0, at)) && known.contains(piece.substr(at)))
        merges.push_back(spell_bytes(piece.substr(0, at)) + ' ' + spell_bytes(piece.substr(at)));
    }
  }
  return merges;
}

Vocabulary read_bin_vocabulary(ByteReader& reader, size_t size) {
  const auto count = reader.number<uint32_t>();
  reader.expect(count, sizeof(uint32_t), "tokens");
  std::vector<std::string_view> pieces(count);
  for (std::string_view& piece : pieces) piece = reader.bytes(reader.number<uint32_t>());
  Vocabulary vocabulary{.types = std::vector(count, TokenType::kNormal), .merges = merges_by_rank(pieces)};
  for (const std::string_view piece : pieces) vocabulary.tokens.push_back(spell_bytes(piece));
  apply_word_rule("gpt-2", vocabulary);
  pad_vocabulary(vocabulary, size);
  return vocabulary;
}

TensorEntry read_bin_tensor(ByteReader& reader) {
  const auto [rank, name_size, type] = reader.number<std::array<uint32_t, 3>>();
  require(rank >= 1 && rank <= 3, "a tensor has {} axes; the file is damaged", rank);
  std::array<int64_t, 3> sizes{1, 1, 1};  // The contiguous one first.
  for (uint32_t i = 0; i < rank; ++i) sizes.at(i) = reader.number<int32_t>();
  const std::string_view name = reader.bytes(name_size);
  return with_context(fmt::format("tensor '{}'", name), [&] {
    TensorEntry entry{std::string(name), type_numbered(type), {sizes[2], sizes[1], sizes[0]}};
    for (const auto& [theirs, ours] : kBinNames) {
      if (const size_t at = entry.name.find(theirs); at != std::string::npos)
        entry.name.replace(at, theirs.size(), ours);
    }
    // A convolution becomes a matrix, and its bias is stored as a column.
    const int64_t elements = entry.shape.elements();
    const int64_t rows = sizes.at(rank - 1);
    require(elements > 0, "it is empty");
    entry.shape = rows == elements ? Shape{rows} : Shape{rows, elements / rows};
    entry.bytes = std::as_bytes(std::span(reader.bytes(byte_size(entry.type, entry.shape))));
    return entry;
  });
}

void write_bin_settings(const BinHeader& header, GgufMetadata& metadata) {
  require(header.heads > 0 && header.encoder_heads == header.heads, "it has {} and {} heads, which is not supported",
          header.encoder_heads, header.heads);
  const Dimensions size{.layers = header.layers,
                        .width = header.width,
                        .feed_forward = int64_t{4} * header.width,
                        .heads = header.heads,
                        .key_heads = header.heads,
                        .head_size = header.width / header.heads,
                        .vocabulary = header.vocabulary,
                        .context = header.context};
  metadata.set("general.architecture", Whisper::kArchitecture);
  write_dimensions(size, metadata);
  set_setting(metadata, "attention.layer_norm_epsilon", size.epsilon);
  Whisper::write_encoder_settings(metadata, header.encoder_layers, header.bands);
}

class WhisperBinFile : public TensorFile {
 public:
  WhisperBinFile(const std::filesystem::path& path, GgufMetadata& metadata) : TensorFile(path) {
    ByteReader reader(as_text(map_shard(path)));
    const auto header = reader.number<BinHeader>();
    write_bin_settings(header, metadata);
    const auto [bands, bins] = reader.number<std::array<uint32_t, 2>>();
    reader.expect(uint64_t{bands} * bins, sizeof(float), "values of filters");
    reader.bytes(uint64_t{bands} * bins * sizeof(float));
    write_vocabulary(read_bin_vocabulary(reader, header.vocabulary), metadata);
    std::vector<TensorEntry> entries;
    while (!reader.rest().empty()) {
      entries.push_back(read_bin_tensor(reader));
      require(!is_quantized(entries.back().type) || header.format / 1000 == kCurrentBlockVersion,
              "its blocks have a layout from before mid-2023; fetch a current file");
    }
    add(std::move(entries));
  }
};

}  // namespace

bool is_whisper_bin(const std::filesystem::path& path) {
  const MappedFile file(path);
  const std::string_view bytes = as_text(file.bytes());
  return bytes.size() >= sizeof(BinHeader) && bytes.starts_with("lmgg") &&
         ByteReader(bytes).number<BinHeader>().frames == Whisper::kFrames;
}

Checkpoint open_whisper_bin(const std::filesystem::path& path) {
  Checkpoint checkpoint{.metadata = GgufMetadata(path.native()), .inputs = {path}};
  const auto file =
      with_context(path.native(), [&] { return std::make_shared<const WhisperBinFile>(path, checkpoint.metadata); });
  for (const TensorEntry& entry : file->tensors()) checkpoint.tensors.push_back(stored_tensor(file, entry));
  return checkpoint;
}

}  // namespace nybble
