#include "backend/cpu/gemm/rounded/rounded_tensors.h"

#include "backend/cpu/gemm/compressed/weights.h"
#include "backend/cpu/gemm/microkernels.h"
#include "passes/fusion/roles.h"
#include "passes/layout/windows.h"
#include "support/dtype/element.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

// A producer's work item covers whole blocks of K. With fewer rows, threads would have too few.
constexpr int64_t min_rounded_rows = 64;

/// The weights of a matmul or a 1x1 convolution, if they are a single dense constant matrix.
std::optional<Weights> row_weights(const Region &region) {
  if (!region.root || !is_contraction(*region.root) || has_compressed_floats(*region.root) ||
      region.root->result().dtype() != DType::float32)
    return std::nullopt;
  std::optional<Weights> weights;
  if (auto op = region.root_as<ops::BatchMatmul>(); op && op->x2.rank() == 2)
    weights = Weights{op->x2, region.resolve(op->x2).second, 0};
  if (auto op = region.root_as<ops::Convolve>();
      op && op->groups == 1 && is_pointwise_convolution(*region.root))
    weights = convolution_weights(region, *op);
  return weights && can_pack_ahead(region, *weights) ? weights : std::nullopt;
}

/// The tensor whose rows the region's contraction reads, if it is read whole, in order, and by
/// nothing else.
Tensor sole_rows(const Region &region) {
  Tensor rows = region.fusion_root().operands()[0];
  auto [outer, view] = region.resolve(rows);
  for (Tensor x = rows;; x = producer_of(x)->operands()[0]) {
    if (!has_one_use(x)) return {};
    if (!producer_of(x)) break;
    if (!producer_of(x)->def().traits.view) return {};
  }
  bool is_whole = view.offset == 0 && view.strides == row_major_strides(view.shape) &&
                  element_count(view.shape) == element_count(outer.shape());
  return is_whole && has_one_use(outer) ? outer : Tensor();
}

/// Whether the region is elementwise, with no transposed operand. The general loop reads those
/// faster.
bool is_loop_along_rows(const Region &region) {
  auto is_transpose = [](const Node &node) { return node.is<ops::Transpose>(); };
  return !region.root && std::ranges::none_of(region.stitched.regions()[0].nodes(), is_transpose);
}

/// The stage that computes `x`, if its generator can round rows of `k` elements.
std::optional<Node> rounding_producer(const Tensor &x, const Dim &k) {
  std::optional<Node> node = producer_of(x);
  if (!node || !is_kernel(*node)) return std::nullopt;
  FusionGroup group(*node);
  Region region(group.stages.back());
  const Shape &shape = region.computed.shape();
  bool is_norm = region.root_as<ops::LayerNormCore>() || region.root_as<ops::RmsNormCore>();
  bool can_round = group.kind == FusionGroup::Kind::single
                       ? is_norm || is_loop_along_rows(region) || row_weights(region)
                       : group.kind == FusionGroup::Kind::normed_matmul;
  if (!can_round || !outside_group(region.stitched.result(), *node).is(x) || shape.size() < 2 ||
      shape.back() != k || region.store.strides != row_major_strides(shape) ||
      provably_at_most(element_count(shape), k * (min_rounded_rows - 1)))
    return std::nullopt;
  return region.stitched;
}

} // namespace

bool has_integer_weights(const Node &stitched) {
  Region region(stitched);
  if (!region.root || !is_contraction(*region.root)) return false;
  return std::ranges::any_of(sublist(region.root->operands(), 0, 2), [&](const Tensor &operand) {
    auto constant = match<ops::Constant>(region.resolve(operand).first);
    if (!constant || constant->value.dtype() != DType::float32) return false;
    for (int64_t i = 0; i < constant->value.size(); ++i)
      if (auto x = get_element<float>(constant->value, i); x != std::trunc(x)) return false;
    return true;
  });
}

const RoundedTensors::Reader *RoundedTensors::reader_of(const Node &stitched) const {
  auto found = by_producer_.find(stitched.id());
  return found == by_producer_.end() ? nullptr : &found->second;
}

void RoundedTensors::search(const Block &block, const Target &target) {
  for (const Node &node : block.nodes()) {
    if (!is_kernel(node)) {
      for (const Block &inner : node.regions()) search(inner, target);
      continue;
    }
    FusionGroup group(node);
    if (group.kind != FusionGroup::Kind::single && group.kind != FusionGroup::Kind::normed_matmul)
      continue;
    Region region(group.stages[0]);
    std::optional<Weights> weights = row_weights(region);
    if (!weights || has_integer_weights(region.stitched)) continue;
    const Microkernel *microkernel = rounding_microkernel(weights->k(), weights->columns(), target);
    if (!microkernel || microkernel->packing.value().dtype != DType::int16) continue;
    Tensor rows = sole_rows(region);
    std::optional<Node> producer = rows ? rounding_producer(rows, weights->k()) : std::nullopt;
    if (!producer) continue;
    Tensor constant = region.resolve(weights->tensor).first;
    by_producer_.emplace(producer->id(), Reader{region.stitched, constant, *weights});
    readers_.insert(region.stitched.id());
  }
}

} // namespace sartor::codegen::cpu
