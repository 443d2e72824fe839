// What norms and softmax have in common: they summarize a row in two numbers, and then rewrite each element by them.
//
// A team holds its row in registers, so memory is read once. A longer row takes three launches: a team summarizes each
// piece, a block merges each row's summaries, and a team rewrites each piece. A `Rule` has
//
//     Values load(const Part&, const Member&)
//     float2 summarize(const Values&, const Part&, const Member&)
//     float2 merge(const Summaries&)
//     void rewrite(Values&, const Part&, const Member&, float2 summary)
#pragma once

#include "devices/cuda/sweep.cuh"

namespace nybble::cuda::normalize {

/// With the largest team, rows of 16,384 stay whole.
inline constexpr int kHeld = 16;
using Part = Share<kHeld>;
using Values = Part::Items<float>;

enum class Pass : uint8_t { kWhole, kSummarize, kRewrite };

/// The summaries of one row's pieces, for a block to merge.
struct Summaries {
  const Teams& teams;
  const float2* all;

  /// Combines `term(summary, elements in the piece)` over them.
  template <class Combine, class Term>
  __device__ float fold(float start, Combine combine, const Term& term) const {
    for (int64_t i = threadIdx.x; i < teams.pieces.value; i += blockDim.x)
      start = combine(start, term(all[i], min(teams.piece_width, teams.width - i * teams.piece_width)));
    return across_block(start, combine);
  }
};

template <class Rule>
struct Job {
  Teams teams;
  Rule rule;
  float* result;
  float2* of_piece;
  float2* of_row;
  Pass pass;
};

template <class Rule>
__global__ void __launch_bounds__(Teams::kMostThreads) run_pass(const __grid_constant__ Job<Rule> job) {
  const Member member(job.teams, job.pass == Pass::kRewrite);
  const Part part = member.share<kHeld>(job.teams.width % 4 == 0);
  begin_kernel();
  Values values = job.rule.load(part, member);
  const float2 summary = job.pass == Pass::kRewrite ? job.of_row[member.row] : job.rule.summarize(values, part, member);
  if (job.pass == Pass::kSummarize) {
    if (member.leads()) job.of_piece[member.team] = summary;
    return;
  }
  job.rule.rewrite(values, part, member, summary);
  part.store(values, job.result + member.row * job.teams.width);
}

template <class Rule>
__global__ void __launch_bounds__(Teams::kUsualThreads) merge(const __grid_constant__ Job<Rule> job) {
  begin_kernel();
  const float2 summary = job.rule.merge({job.teams, job.of_piece + blockIdx.x * job.teams.pieces.value});
  if (threadIdx.x == 0) job.of_row[blockIdx.x] = summary;
}

/// `bind(memory, teams)` gives the Rule.
template <class Rule, class Bind>
Kernel lower(const Context& context, const Tensor& result, const Bind& bind) {
  const Teams teams(result.shape().padded(), kHeld, Teams::kMostThreads);
  const auto launch = [=, &context](const Memory& memory, std::byte* scratch) {
    auto* summaries = reinterpret_cast<float2*>(scratch);
    Job<Rule> job{teams, bind(memory, teams), memory[result].as<float>(), summaries, nullptr, Pass::kWhole};
    if (teams.is_cut()) {
      job.of_row = summaries + teams.count();
      job.pass = Pass::kSummarize;
      context.launch(run_pass<Rule>, teams.grid(), job);
      context.launch(merge<Rule>, {grid_size(teams.rows.count), Teams::kUsualThreads}, job);
      job.pass = Pass::kRewrite;
    }
    context.launch(run_pass<Rule>, teams.grid(), job);
  };
  return {launch, teams.is_cut() ? (teams.count() + teams.rows.count) * int64_t{sizeof(float2)} : 0};
}

}  // namespace nybble::cuda::normalize
