// Type inference for unranked operands. Type rules assume known ranks, so they are tried on
// placeholders of several ranks, to find the results' element types and to reject an op that no
// rank suits.
#include "graph/rules.h"

namespace sartor {
namespace {

constexpr int64_t ranks_to_try = 7;
constexpr int64_t max_attempts = 2401;

/// Infers with placeholders that are inputs of a scratch graph. The digits of `attempt`, in base
/// `ranks_to_try`, give the unknown ranks.
std::vector<TensorType> infer_on_stand_ins(const OpDef &def, OpArgs args, Graph &graph,
                                           int64_t attempt) {
  for (std::vector<Tensor> &group : args.operands) {
    int64_t rank = -1;
    for (Tensor &operand : group) {
      if (operand.type().is_ranked()) continue;
      if (rank < 0) rank = std::exchange(attempt, attempt / ranks_to_try) % ranks_to_try;
      std::string name = message("stand-in ", graph.inputs().size());
      Shape shape;
      for (int64_t axis = 0; axis < rank; ++axis) shape.emplace_back(axis_symbol(name, axis));
      operand = graph.input(name, shape, operand.dtype());
    }
  }
  return infer_op(def, args).types;
}

} // namespace

std::vector<TensorType> infer_unranked(const OpDef &def, const OpArgs &args) {
  int64_t attempts = 1;
  for (const std::vector<Tensor> &group : args.operands)
    if (!std::ranges::all_of(types_of(group), &TensorType::is_ranked))
      attempts = std::min(attempts * ranks_to_try, max_attempts);
  bool states_shape = (&def == &ops::Reshape::def || &def == &ops::BroadcastTo::def) &&
                      !contains(sizes_in(args.attributes[0]), Dim(-1));
  Graph stand_ins;
  for (int64_t attempt = 1;; ++attempt) {
    try {
      std::vector<TensorType> types = infer_on_stand_ins(def, args, stand_ins, attempt % attempts);
      for (TensorType &type : types)
        if (!states_shape) type = {type.dtype, {}, Container::tensor, RankKind::unknown};
      return types;
    } catch (const Error &error) {
      if (attempt == attempts) fail("no rank suits the operands; as scalars, ", error.what());
    }
  }
}

} // namespace sartor
