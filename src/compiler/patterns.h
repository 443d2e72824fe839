// The fusions. A pattern only recognizes; the schedule checks that a fusion is safe, and the device that it is useful.
#pragma once

#include <functional>

#include "backend/backend.h"
#include "compiler/graph.h"

namespace nybble {

/// One step that would replace the operations behind several tensors.
struct Fusion {
  Step step;
  std::vector<Tensor> members;
};

/// Tells whether the fusion was taken.
using Offer = std::function<bool(const Fusion&)>;

/// Offers the fusions that begin at a tensor, the largest first, until one is taken.
using Pattern = void (*)(const Graph& graph, const Tensor& start, const Offer& offer);

/// A layer of experts, with its router and the norm before it.
void fuse_mixture(const Graph& graph, const Tensor& start, const Offer& offer);
/// A norm, every product that uses it, and their epilogues.
void fuse_projections(const Graph& graph, const Tensor& start, const Offer& offer);
/// One product and its epilogue.
void fuse_epilogue(const Graph& graph, const Tensor& start, const Offer& offer);
/// A norm with its gain and bias.
void fuse_norm(const Graph& graph, const Tensor& start, const Offer& offer);
/// A chain of element-wise operations.
void fuse_maps(const Graph& graph, const Tensor& start, const Offer& offer);
/// An attention with its Foresight.
void foresee_attention(const Graph& graph, const Tensor& start, const Offer& offer);
/// One product as a Projection, the form that packed weights need. It applies even with fusion off.
void lone_projection(const Graph& graph, const Tensor& start, const Offer& offer);

}  // namespace nybble
