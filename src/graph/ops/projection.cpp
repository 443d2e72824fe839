#include "graph/ops/projection.h"

namespace nybble {
namespace {

std::string stages(const Projection::Branch& branch) {
  std::string text = "linear";
  if (branch.linear.bias) text += "+bias";
  if (branch.activation) text.append("+").append(branch.activation->name());
  if (branch.multiplier.weight) text += "+gate";
  if (branch.head_norm) text.append("+").append(branch.head_norm->name());
  if (branch.rope) text += "+rope";
  if (branch.residual) text += "+residual";
  if (branch.rows) text += "+set_rows";
  return text;
}

}  // namespace

std::string Projection::name() const {
  std::string text;
  for (const Branch& branch : branches) text.append(text.empty() ? "" : " | ").append(stages(branch));
  return norm ? norm->name() + " > " + text : text;
}

std::vector<Tensor> Projection::inputs() const {
  std::vector<Tensor> all = norm ? norm->inputs() : std::vector{x};
  for (const Branch& branch : branches) {
    const Rotation angles = branch.rope ? branch.rope->rotation : Rotation{};
    const Norm head_norm = branch.head_norm.value_or(Norm{});
    all.insert(all.end(), {branch.linear.weight, branch.linear.bias, branch.multiplier.weight, branch.multiplier.bias,
                           head_norm.gain, head_norm.bias, angles.cos, angles.sin, branch.residual, branch.rows});
  }
  return all;
}

}  // namespace nybble
