#include "runner.h"

#include <algorithm>
#include <cstdlib>

#include "base/stopwatch.h"
#include "translator.h"

namespace nybble::ggml {
namespace {

// A plan's memory is a few times its signature's. This is about a hundred plans of a model of 32 layers, or many more
// of the pieces that the host cuts a model into when it keeps some of the work.
constexpr size_t kMostSignatureBytes = 24 << 20;
constexpr size_t kMostPlans = 1024;
constexpr size_t kMostConstants = 64;

}  // namespace

void Runner::run(const HostGraph& graph) {
  drop_stale_plans();
  auto entry = graph.uid != 0 ? std::ranges::find(plans_, graph.uid, &Entry::uid) : plans_.end();
  if (entry == plans_.end()) entry = find_or_compile(graph);
  entry->uid = graph.uid;
  plans_.splice(plans_.begin(), plans_, entry);
  entry->plan.run();
}

std::list<Runner::Entry>::iterator Runner::find_or_compile(const HostGraph& graph) {
  const Survey survey(graph);
  if (const auto known = std::ranges::find(plans_, survey.signature(), &Entry::signature); known != plans_.end())
    return known;
  Plan plan = compile_plan(graph, survey);
  size_t bytes = 0;
  size_t count = 0;
  plans_.remove_if([&](const Entry& entry) {
    return (bytes += entry.signature.size()) > kMostSignatureBytes || ++count >= kMostPlans;
  });
  return plans_.insert(plans_.begin(), {graph.uid, survey.signature(), std::move(plan)});
}

Plan Runner::compile_plan(const HostGraph& graph, const Survey& survey) {
  const Stopwatch stopwatch;
  std::optional<Translator> translator;
  // If a late node needs a weight in the layout of files, the early ones that took it repacked are done again.
  do {
    drop_stale_plans();
    translator.emplace(static_cast<Storage&>(*this));
    for (const ggml_tensor* node : graph.nodes) {
      if ((node->flags & GGML_TENSOR_FLAG_COMPUTE) != 0) translator->add(*node);
    }
    // Last of all, because the host may have put a result where an input is that a fused step has yet to read.
    for (const ggml_tensor* node : graph.nodes) {
      if (survey.is_kept(*node)) translator->store(*node);
    }
  } while (weights_version_ != weights_.version());

  Plan plan = compile(device(), translator->effects(), {.workspace = workspace_});
  if (std::getenv("NYBBLE_SHOW_PLANS") != nullptr) {
    const double milliseconds = stopwatch.seconds() * 1000;
    log(GGML_LOG_LEVEL_INFO,
        fmt::format("compiled {} nodes in {:.2f} ms\n{}", graph.nodes.size(), milliseconds, plan.describe()));
  }
  return plan;
}

void Runner::drop_stale_plans() {
  if (std::exchange(weights_version_, weights_.version()) != weights_.version()) plans_.clear();
}

void Runner::require_ours(const ggml_tensor& root) const {
  const bool is_ours = root.data != nullptr && root.buffer != nullptr && ggml_backend_buffer_name(root.buffer) == name_;
  require(is_ours || ggml_is_empty(&root), "the tensor '{}' is not in a buffer of {}", root.name, name_);
}

Tensor Runner::array(const ggml_tensor& root) {
  require_ours(root);
  if (!is_transient(root) && !ggml_is_empty(&root)) weights_.keep_plain(root);
  return Storage::array(root);
}

Tensor Runner::weight(const ggml_tensor& root) {
  require_ours(root_of(root));
  const Tensor packed = Storage::weight(root);
  return packed && weights_.pack(root) ? packed : Tensor();
}

Tensor Runner::constant(const Shape& shape, const std::vector<float>& values) {
  if (constants_.size() > kMostConstants) constants_.clear();
  Tensor& known = constants_[values];
  if (!known || known.shape() != shape) known = device().array(shape, values);
  return known;
}

}  // namespace nybble::ggml
