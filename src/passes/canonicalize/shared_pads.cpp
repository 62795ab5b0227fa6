// The gradient of a slice is a padding, so that of a stencil adds up many paddings of one tensor,
// each perhaps scaled. Padded once, that tensor gives them all as views, and the sum is one loop.
#include "passes/passes.h"

#include "graph/rewrite.h"
#include "graph/rules.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

/// A `pad_constant` whose operand is computed from `source` by elementwise ops.
struct PaddedTerm {
  explicit PaddedTerm(const ops::PadConstant &op) : op(op), source(op.x) {
    while (has_one_use(source)) {
      std::optional<Node> node = producer_of(source);
      if (!node || !node->def().traits.elementwise) return;
      std::vector<Tensor> varying = node->operands();
      std::erase_if(varying, [&](const Tensor &x) { return is_uniform(x); });
      if (varying.size() != 1 || varying[0].type() != source.type()) return;
      steps.insert(steps.begin(), *node);
      source = varying[0];
    }
  }

  bool pads(int64_t axis) const { return op.before[axis] != 0 || op.after[axis] != 0; }

  /// Whether `x` broadcasts along every padded axis.
  bool is_uniform(const Tensor &x) const {
    for (int64_t axis = 0; axis < x.rank(); ++axis)
      if (x.dim(axis) != 1 && pads(axis + op.x.rank() - x.rank())) return false;
    return true;
  }

  ops::PadConstant op;
  Tensor source;
  /// In order of application.
  std::vector<Node> steps;
};

/// The widest padding of one source on each side.
struct SharedPadding {
  Shape before, after;
  std::vector<Node> users;
};

/// An estimate, in which every symbol is large.
double likely_elements(const Shape &shape) {
  constexpr int64_t likely_size = 1024;
  double count = 1;
  for (const Dim &size : shape) {
    std::map<std::string, Dim> sizes;
    for (const std::string &name : symbols_in(size)) sizes.emplace(name, likely_size);
    Dim known = replace_symbols(size, sizes);
    count *= static_cast<double>(known.is_constant() ? known.value() : likely_size);
  }
  return count;
}

bool is_worth_sharing(const SharedPadding &padding) {
  Shape whole = padding.users[0].operands()[0].shape();
  for (size_t axis = 0; axis < whole.size(); ++axis)
    whole[axis] = padding.before[axis] + whole[axis] + padding.after[axis];
  double separate = 0;
  for (const Node &user : padding.users) separate += likely_elements(user.result().shape());
  return padding.users.size() > 1 && likely_elements(whole) < separate;
}

/// Adds each `pad_constant` that should share a padding to `shared`, by its id.
void find_shared_pads(const Block &block, std::unordered_map<const void *, SharedPadding> &shared) {
  std::vector<SharedPadding> paddings;
  std::unordered_map<const void *, size_t> by_source;
  for (const Node &node : block.nodes()) {
    for (const Block &region : node.regions()) find_shared_pads(region, shared);
    auto op = node.as<ops::PadConstant>();
    // Other users, such as a convolution, would have to copy a view. Integer ops may fail on the
    // padding, and a size that depends on data may be bound after an earlier user.
    if (!op || !is_float(op->x.dtype()) ||
        std::ranges::any_of(joined(op->before, op->after), depends_on_data) ||
        !std::ranges::all_of(users_of(node.result()), &Node::is<ops::Add>))
      continue;
    auto [entry, is_new] = by_source.try_emplace(id_of(PaddedTerm(*op).source), paddings.size());
    if (is_new) paddings.push_back({op->before, op->after, {}});
    SharedPadding &padding = paddings[entry->second];
    for (size_t axis = 0; axis < op->before.size(); ++axis) {
      padding.before[axis] = Dim::max(padding.before[axis], op->before[axis]);
      padding.after[axis] = Dim::max(padding.after[axis], op->after[axis]);
    }
    padding.users.push_back(node);
  }
  for (const SharedPadding &padding : paddings)
    if (is_worth_sharing(padding))
      for (const Node &user : padding.users)
        shared.emplace(user.id(), SharedPadding{padding.before, padding.after, {}});
}

Tensor from_shared_padding(const PaddedTerm &term, const SharedPadding &padding,
                           const Shape &shape) {
  const ops::PadConstant &op = term.op;
  int64_t rank = op.x.rank();
  Shape starts;
  for (int64_t axis = 0; axis < rank; ++axis)
    starts.push_back(padding.before[axis] - op.before[axis]);
  Tensor whole = pad_constant(term.source, op.value, padding.before, padding.after);
  Tensor y = slice_view(whole, starts, shape, Ints(rank, 1));
  if (term.steps.empty()) return y;

  Tensor replaced = term.source;
  for (const Node &step : term.steps) {
    OpArgs args = step.args();
    for (std::vector<Tensor> &group : args.operands)
      for (Tensor &x : group) x = x.is(replaced) ? y : x;
    y = build(step.graph(), step.def(), args)[0];
    replaced = step.result();
  }
  // The steps have also changed the padding, perhaps to NaN.
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (!term.pads(axis)) continue;
    auto along_axis = [&](const Dim &size, const Dim &others) {
      Shape sizes(rank, others);
      sizes[axis] = size;
      return sizes;
    };
    Tensor data =
        broadcast_to(constant(graph_of(y), Array::scalar(true)), along_axis(op.x.dim(axis), 1));
    Tensor is_data = pad_constant(data, false, along_axis(padding.before[axis], 0),
                                  along_axis(padding.after[axis], 0));
    is_data =
        slice_view(is_data, along_axis(starts[axis], 0), along_axis(shape[axis], 1), Ints(rank, 1));
    y = where(is_data, y, op.value);
  }
  return y;
}

} // namespace

void share_pads(const Graph &graph) {
  std::unordered_map<const void *, SharedPadding> shared;
  find_shared_pads(body_of(graph), shared);
  if (shared.empty()) return;
  rewrite(graph, [&](const Node &node) -> Replacement {
    // The entry goes, since a new node may take this one's address.
    auto entry = shared.extract(node.id());
    if (!entry) return {};
    return from_shared_padding(PaddedTerm(ops::PadConstant::read(node.args())), entry.mapped(),
                               node.result().shape());
  });
  simplify(graph);
}

} // namespace sartor
