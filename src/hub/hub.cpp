#include "hub/hub.h"

#include <algorithm>
#include <array>

#include "base/context.h"
#include "files/gguf.h"
#include "files/safetensors.h"
#include "hub/blob.h"
#include "hub/cache.h"

namespace nybble {
namespace hub {
namespace {

namespace fs = std::filesystem;

// What a model's folder may have besides its weights.
constexpr std::array kCompanions = {"config.json",           "generation_config.json",  "chat_template.jinja",
                                    "chat_template.json",    "special_tokens_map.json", "added_tokens.json",
                                    "tokenizer_config.json", "tokenizer.model",         "tokenizer.json"};
// Where sentence-transformers says how an encoder's vectors are pooled.
constexpr const char* kPoolingFile = "1_Pooling/config.json";
// The older form of tokenizer.json.
constexpr std::array kVocabularyFiles = {"vocab.json", "merges.txt"};
// Smaller files come and go too fast to be worth a note.
constexpr int64_t kNoteworthyBytes = 10'000'000;

/// Makes sure that a file is in the snapshot, or throws.
using Obtain = std::function<void(const std::string& name)>;

bool wants_folder(const ModelId& id, const Listing& files, bool tokenizer_only) {
  if (!id.tag.empty()) return false;
  if (tokenizer_only && (files.contains("tokenizer.json") || files.contains("tokenizer.model"))) return true;
  return files.contains("config.json") && (files.contains(kSafetensorsName) || files.contains(kSafetensorsIndexName));
}

/// Decides which files make the model, obtains each, and returns the model's path.
fs::path gather(const ModelId& id, const Listing& files, bool tokenizer_only, const fs::path& snapshot,
                const Obtain& obtain) {
  if (!wants_folder(id, files, tokenizer_only)) {
    const std::string chosen = choose_gguf(files, id.tag);
    const std::optional<GgufShardName> shard = parse_gguf_shard_name(chosen);
    std::ranges::for_each(shard ? shard->all() : std::vector{chosen}, obtain);
    return snapshot / chosen;
  }
  const auto obtain_if_listed = [&](const char* name) {
    if (files.contains(name)) obtain(name);
  };
  std::ranges::for_each(kCompanions, obtain_if_listed);
  if (!files.contains("tokenizer.json")) std::ranges::for_each(kVocabularyFiles, obtain_if_listed);
  if (tokenizer_only) return snapshot;
  obtain_if_listed(kPoolingFile);
  if (files.contains(kSafetensorsName)) {
    obtain(std::string(kSafetensorsName));
  } else {
    obtain(std::string(kSafetensorsIndexName));
    std::ranges::for_each(safetensors_shard_names(snapshot / kSafetensorsIndexName), obtain);
  }
  return snapshot;
}

/// Whether what another program downloaded is enough to go on without asking the Hub what else there is.
bool seems_whole(const ModelId& id, const Listing& files, bool tokenizer_only) {
  if (!wants_folder(id, files, tokenizer_only)) return !id.tag.empty() || !find_gguf(files, kDefaultTag).empty();
  return files.contains("tokenizer_config.json") && files.contains("tokenizer.json");
}

/// Throws if the cache cannot supply the model.
fs::path from_cache(const ModelId& id, const Cache& cache, bool offline, bool tokenizer_only) {
  const std::optional<Revision> revision = cache.newest();
  require(revision && (revision->is_full_listing || offline || seems_whole(id, revision->files, tokenizer_only)),
          "it has not been downloaded");
  const fs::path snapshot = cache.snapshot(revision->commit);
  return gather(id, revision->files, tokenizer_only, snapshot, [&](const std::string& name) {
    require(fs::exists(snapshot / name), "{} has not been downloaded", name);
  });
}

fs::path from_hub(const ModelId& id, const Cache& cache, const Settings& settings, const FetchOptions& options) {
  Client client(settings, id.repository);
  const std::string description = client.describe_repository();
  const Revision revision = with_context("the server's list of its files", [&] { return parse_revision(description); });
  const fs::path snapshot = cache.snapshot(revision.commit);

  const auto download = [&](const std::string& name) {
    require(revision.files.contains(name), "the repository lacks this file");
    const RemoteFile file = client.describe_file(revision.commit, name);
    const OpenFile lock = cache.lock(file.hash, options.log);
    if (!fs::exists(cache.blob(file.hash))) {
      if (options.log && file.size >= kNoteworthyBytes)
        options.log(fmt::format("downloading {} ({} MB) from {}", name, file.size / 1'000'000, id.repository));
      download_blob(client, file, cache.blob(file.hash), name, options.progress);
    }
    cache.link(revision.commit, name, file.hash);
  };
  fs::path model = gather(id, revision.files, options.tokenizer_only, snapshot, [&](const std::string& name) {
    if (!fs::exists(snapshot / name)) with_context(name, [&] { download(name); });
  });
  // Last, so that an interrupted download leaves an older commit in use.
  cache.set_newest(revision.commit, description);
  return model;
}

fs::path fetch(const ModelId& id, const FetchOptions& options) {
  const Settings settings = read_settings();
  const Cache cache(settings.cache, id.repository);
  try {
    return from_cache(id, cache, settings.offline, options.tokenizer_only);
  } catch (const Error& error) {
    require(!settings.offline, "there is no such file or folder, and HF_HUB_OFFLINE allows only the cache at {}: {}",
            settings.cache.native(), error.what());
  }
  return from_hub(id, cache, settings, options);
}

}  // namespace
}  // namespace hub

std::filesystem::path resolve_model(const std::string& model, const FetchOptions& options) {
  require(!model.empty(), "the model's name is empty");
  std::error_code error;
  if (std::filesystem::exists(model, error)) return model;
  require(!error, "{}: {}", model, error.message());
  const std::optional<hub::ModelId> id = hub::parse_model_id(model);
  require(id.has_value(), "{}: no such file or folder (a Hugging Face model is named owner/name or owner/name:Q4_K_M)",
          model);
  return with_context(model, [&] { return hub::fetch(*id, options); });
}

}  // namespace nybble
