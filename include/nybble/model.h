// Language models, from tokens to logits. nybble/generate.h goes from text to text.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nybble/device.h"
#include "nybble/error.h"
#include "nybble/progress.h"
#include "nybble/token.h"

namespace nybble {

class Engine;
struct Checkpoint;
struct Holding;

/// How the cache holds keys and values: F16, F32, BF16, Q8_0 or Q4_0.
struct CacheTypes {
  Type keys = Type::F16;
  Type values = Type::F16;
};

struct ModelOptions {
  std::string device = "auto";
  int threads = 0;         ///< Zero means one for each core.
  int64_t gpu_memory = 0;  ///< The most bytes to take of a GPU. Zero means no limit.
  int context = 0;         ///< The most tokens in a sequence. Zero means the model's own, or what fits in memory.
  int sequences = 1;       ///< The cache has room for this many full sequences, or more that are shorter.
  int step_tokens = 0;     ///< The most tokens in a step. Zero means 2048 on a GPU and 512 on the CPU, if that fits.
  CacheTypes cache;
  std::string quantize;  ///< A type or a mix, as "Q8_0" or "Q4_K_M", to convert the weights to as they load.
  Log log;               ///< These two are used only while the model loads.
  Progress progress;
};

/// What was loaded, with the defaults of ModelOptions settled.
struct ModelInfo {
  std::string name;
  std::string architecture;
  DeviceInfo device;
  int64_t parameters = 0;
  int vocabulary = 0;
  int context = 0;
  int step_tokens = 0;
  int logit_rows = 0;  ///< A step may ask for this many rows of logits without taking more memory.
  int embedding = 0;   ///< The length of an encoder's vectors, which stand in for its logits. Zero for other models.
};

/// Bytes on the device.
struct MemoryUse {
  int64_t weights = 0;
  int64_t cache = 0;  ///< On the CPU, only the part that has been used is resident.
  int64_t workspace = 0;
};

/// A view of rows of logits. It lasts until the model's next step.
struct Logits {
  std::span<const float> values;
  size_t vocabulary = 1;

  size_t rows() const { return values.size() / vocabulary; }
  std::span<const float> operator[](size_t row) const { return values.subspan(row * vocabulary, vocabulary); }
};

/// The tokens that a model has read, and their share of its cache, which goes back when the sequence is destroyed.
class Sequence {
 public:
  Sequence(Sequence&& other) noexcept;
  Sequence& operator=(Sequence&& other) noexcept;
  ~Sequence();

  std::span<const Token> tokens() const { return tokens_; }
  size_t size() const { return tokens_.size(); }
  /// Forgets all but the first `size` tokens.
  void truncate(size_t size);

  /// How many of the tokens the cache holds. Windows and recurrent states cannot go back at will, so after `truncate`
  /// it may be only those up to the mark, or none. The next step then reads the others again.
  size_t cached() const;
  /// Keeps what it takes to come back to this point, in place of any earlier mark.
  void mark();

 private:
  friend class Engine;
  friend class Model;
  explicit Sequence(std::shared_ptr<Engine> engine);

  std::shared_ptr<Engine> engine_;
  std::vector<Token> tokens_;
  std::unique_ptr<Holding> holding_;
};

/// One sequence's part of a step.
struct Extension {
  Sequence& sequence;
  std::span<const Token> tokens;
  size_t logits = 1;  ///< How many of the tokens, counted from the last, get a row of logits.
};

/// A model on a device, with its cache. Copies refer to the same one, and one thread uses it at a time.
class Model {
 public:
  /// `name` is a GGUF file, a Hugging Face folder, or a Hugging Face id to download.
  explicit Model(const std::string& name, const ModelOptions& options = {});
  explicit Model(const Checkpoint& checkpoint, const ModelOptions& options = {});

  const ModelInfo& info() const;
  MemoryUse memory() const;

  /// A sequence with no tokens. It takes no cache until it has some.
  Sequence start() const;

  /// One forward pass over up to `info().step_tokens` tokens. The rows of logits are in the order of the extensions.
  /// If it throws, every sequence is as it was.
  Logits step(std::span<const Extension> extensions) const;
  Logits step(std::initializer_list<Extension> extensions) const {
    return step(std::span(extensions.begin(), extensions.size()));
  }

  /// Appends any number of tokens, in as many steps as it takes, and gives the logits of the last. If it throws, the
  /// sequence is as it was.
  std::span<const float> feed(Sequence& sequence, std::span<const Token> tokens) const;

  /// Whether text can be used with it, and whether chats can.
  bool has_vocabulary() const;
  bool has_chat_template() const;
  /// The tokens of a prompt, with those that the vocabulary adds. Text that spells a special token becomes that token.
  std::vector<Token> tokenize(std::string_view text) const;

  Engine& engine() const { return *engine_; }

 private:
  std::shared_ptr<Engine> engine_;
};

}  // namespace nybble
