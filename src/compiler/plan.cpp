#include "nybble/plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/guards.h"
#include "nybble/operations/copies.h"

namespace nybble {

class Workspace {
 public:
  explicit Workspace(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}

  Backend& backend() const { return *backend_; }
  std::byte* arena() const { return arena_.buffer.get(); }
  /// The host's copy of the inputs and results, which is the arena itself unless that is on a GPU.
  std::byte* staging() const { return backend_->info().is_gpu ? staging_.buffer.get() : arena(); }

  void reserve(const Arena& needs) {
    grow(arena_, needs.bytes, Use::kArena);
    if (backend_->info().is_gpu) grow(staging_, needs.results_end, Use::kStaging);
  }

  /// The plan whose results are here.
  const Plan::State* last_run = nullptr;

 private:
  struct Block {
    Buffer buffer;
    int64_t bytes = 0;
  };

  void grow(Block& block, int64_t bytes, Use use) {
    if (block.buffer && bytes <= block.bytes) return;
    backend_->wait();
    last_run = nullptr;
    block = {};  // First, so that both never take memory at once.
    block = {backend_->allocate(bytes, use), bytes};
  }

  std::shared_ptr<Backend> backend_;
  Block arena_;
  Block staging_;
};

struct Plan::State {
  ~State() {
    if (workspace && workspace->last_run == this) workspace->last_run = nullptr;
  }

  void launch_all() const {
    for (size_t i = 0; i < steps.size(); ++i)
      steps[i].kernel.launch(arena.memory, arena.memory.arena + arena.scratch[i]);
  }

  std::byte* staged(const Tensor& tensor) const {
    return workspace->staging() + arena.memory.offsets.at(tensor.node().owner);
  }

  std::shared_ptr<Workspace> workspace;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;  ///< As asked for, less those that are run for their effect.
  std::vector<Tensor> results;  ///< For each, itself or a contiguous copy.
  std::vector<ScheduledStep> steps;
  Arena arena;
  std::function<void()> replay;
};

namespace {

/// Whether a tensor's own memory holds just its elements, in order, and will be among the plan's results.
bool is_whole_result(const Tensor& tensor) {
  const Node& owner = *tensor.node().owner;
  return owner.kind == Node::Kind::kComputed && tensor.is_contiguous() && tensor.node().bytes() == owner.bytes();
}

}  // namespace

std::shared_ptr<Workspace> make_workspace(const Device& device) {
  return std::make_shared<Workspace>(device.backend());
}

Plan compile(const Device& device, const std::vector<Tensor>& outputs, const CompileOptions& options) {
  Backend& backend = *device.backend();
  auto plan = std::make_unique<Plan::State>();
  plan->workspace = options.workspace ? options.workspace : make_workspace(device);
  require(&plan->workspace->backend() == &backend, "compile: the workspace belongs to another device");

  std::vector<Tensor> roots;
  for (const Tensor& output : outputs) {
    const bool is_effect = output.node().writes_in_place() && output.node().owner->is_stored();
    roots.push_back(is_effect || is_whole_result(output) ? output : copy(output));
    if (is_effect) continue;
    plan->outputs.push_back(output);
    plan->results.push_back(roots.back());
  }

  const Graph graph(roots);
  for (const Tensor& tensor : graph.tensors()) {
    const Node& node = tensor.node();
    if (node.kind == Node::Kind::kInput) plan->inputs.push_back(tensor);
    require(!node.is_stored() || node.home == &backend, "compile: {} belongs to another device than this {}", tensor,
            backend.info().name);
  }
  plan->steps = schedule(graph, backend, options.fuse);
  plan->arena = (options.guard ? assign_guarded_memory : assign_memory)(plan->steps, plan->inputs, plan->results);
  plan->workspace->reserve(plan->arena);
  return Plan(std::move(plan));
}

Plan::Plan(std::unique_ptr<State> state) : state_(std::move(state)) {}
Plan::Plan(Plan&&) noexcept = default;
Plan& Plan::operator=(Plan&&) noexcept = default;
Plan::~Plan() = default;

void Plan::run(std::span<const Feed> feeds) {
  State& plan = *state_;
  Workspace& workspace = *plan.workspace;
  Backend& backend = workspace.backend();
  workspace.last_run = nullptr;
  backend.wait();  // The last run may still be reading its inputs.
  workspace.reserve(plan.arena);
  const bool is_guarded = !plan.arena.guards.empty();
  if (is_guarded) poison(backend, plan.arena, workspace.arena(), workspace.staging());

  for (const Tensor& input : plan.inputs) {
    const auto feed = std::ranges::find_if(feeds, [&](const Feed& given) { return given.input.is(input); });
    require(feed != feeds.end(), "run: the input {} was not given", input);
    require(feed->type == input.type() && std::ssize(feed->bytes) == input.node().bytes(),
            "run: the input {} takes {} bytes, but was given {} bytes of {}", input, input.node().bytes(),
            feed->bytes.size(), feed->type);
    std::ranges::copy(feed->bytes, plan.staged(input));
  }
  if (plan.arena.memory.arena != workspace.arena()) {
    plan.arena.memory.arena = workspace.arena();
    plan.replay = backend.replayable([&plan] { plan.launch_all(); });
  }

  const std::span staging(workspace.staging(), plan.arena.results_end);
  const bool is_staged = workspace.staging() != workspace.arena();
  if (is_staged) backend.upload(workspace.arena(), staging.first(plan.arena.inputs_end));
  plan.replay();
  if (is_staged) backend.download(staging.subspan(plan.arena.inputs_end), workspace.arena() + plan.arena.inputs_end);
  if (is_guarded) verify_guards(backend, plan.arena);
  workspace.last_run = &plan;
}

void Plan::repeat(int times) {
  require(state_->workspace->last_run == state_.get(), "repeat: the plan was not the last to run in its workspace");
  for (int i = 0; i < times; ++i) state_->replay();
  wait();
}

void Plan::wait() const {
  Workspace& workspace = *state_->workspace;
  const State* last_run = std::exchange(workspace.last_run, nullptr);  // A run that failed has no results.
  workspace.backend().wait();
  workspace.last_run = last_run;
}

std::span<const std::byte> Plan::result_bytes(const Tensor& output, Type type) const {
  const State& plan = *state_;
  const auto found = std::ranges::find_if(plan.outputs, [&](const Tensor& known) { return known.is(output); });
  require(found != plan.outputs.end(), "result: {} is not among the values that this plan returns", output);
  require(output.type() == type, "result: {} cannot be read as {}", output, type);
  require(plan.workspace->last_run == &plan, "result: the plan has not run, or its workspace has been used since");
  wait();
  return {plan.staged(plan.results[found - plan.outputs.begin()]), static_cast<size_t>(output.node().bytes())};
}

int64_t Plan::workspace_bytes() const { return state_->arena.bytes; }

std::string Plan::describe() const {
  const auto after = dependencies(state_->steps, state_->arena);
  std::string text;
  for (size_t i = 0; i < after.size(); ++i) {
    const ScheduledStep& step = state_->steps[i];
    text += fmt::format("{}: {} -> {}", i, step.operation.name(), fmt::join(step.results, ", "));
    text += after[i].empty() ? "\n" : fmt::format(" (after {})\n", fmt::join(after[i], ", "));
  }
  return text;
}

}  // namespace nybble
