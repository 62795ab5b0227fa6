#include "backend/common/fusion_group.h"

#include "graph/rewrite.h"
#include "passes/fusion/roles.h"
#include "support/message.h"

namespace sartor::codegen {
namespace {

constexpr size_t max_attention_stages = 8;
constexpr std::array<std::string_view, 6> group_kind_names{
    "single", "attention", "depth_first", "joined_matmul", "normed_matmul", "joined_loop"};

/// Whether two shapes list the same matrices in the same order.
bool has_same_matrices(const Shape &a, const Shape &b) {
  auto last_two = [](const Shape &shape) { return Shape(shape.end() - 2, shape.end()); };
  return a.size() >= 2 && b.size() >= 2 && last_two(a) == last_two(b) &&
         element_count(a) == element_count(b);
}

/// Follows `x` through single-use reshapes that only regroup its batch axes, and through loads of
/// float16 or of narrow integers.
Tensor regrouped(Tensor x) {
  auto keeps_values = [&](const Node &user) {
    return user.is<ops::Reshape>() ||
           (user.is<ops::DequantizeLoad>() && user.operands()[0].is(x) &&
            (x.dtype() == DType::float16 || is_integer(user.result().dtype())));
  };
  while (has_one_use(x) && keeps_values(users_of(x)[0]) &&
         has_same_matrices(x.shape(), users_of(x)[0].result().shape()))
    x = users_of(x)[0].result();
  return x;
}

bool is_matmul_of_activations(const Region &region) {
  auto op = region.root_as<ops::BatchMatmul>();
  return op && (is_float(op->x1.dtype()) || match<ops::DequantizeLoad>(op->x2)) &&
         !is_constant_operand(region, op->x2);
}

} // namespace

FusionGroup::FusionGroup(const Node &node) : stages{node} {
  auto op = node.as<ops::FusionGroup>();
  if (!op) return;
  const auto *found = std::ranges::find(group_kind_names, op->kind);
  if (found == group_kind_names.end())
    fail("a fusion group's kind must be one of ", join(group_kind_names), ", got ",
         quote(op->kind));
  kind = static_cast<Kind>(found - group_kind_names.begin());
  stages = op->body.nodes();
}

std::string_view FusionGroup::name() const { return group_kind_names[static_cast<size_t>(kind)]; }

void FusionGroup::enclose() const {
  bool runs_last = holds_results() || kind == Kind::joined_loop;
  enclose_nodes(stages, runs_last ? stages.back() : stages.front(), ops::FusionGroup::def,
                {std::string(name())});
}

std::vector<Tensor> inputs_of(const Node &node) {
  if (!node.is<ops::FusionGroup>()) return node.operands();
  std::vector<Tensor> inputs, made;
  for (const Node &stage : FusionGroup(node).stages) {
    for (const Tensor &x : stage.operands())
      if (std::ranges::find(made, id_of(x), id_of) == made.end()) inputs.push_back(x);
    made.push_back(stage.result());
  }
  return inputs;
}

Tensor outside_group(const Tensor &x, const Node &node) {
  if (!node.is<ops::FusionGroup>()) return x;
  std::vector<Tensor> yielded = node.regions()[0].results();
  auto place = std::ranges::find(yielded, id_of(x), id_of);
  return place == yielded.end() ? x : node.results()[place - yielded.begin()];
}

std::vector<SourceLoc> source_locs_of(const FusionGroup &fusion_group) {
  std::vector<SourceLoc> source_locs;
  if (!fusion_group.stages[0].is<ops::Stitched>()) return {fusion_group.stages[0].source_loc()};
  for (const Node &stage : fusion_group.stages)
    for (const Node &node : stage.regions()[0].nodes())
      if (role_of(node) != Role::outside && role_of(node) != Role::view &&
          !contains(source_locs, node.source_loc()))
        source_locs.push_back(node.source_loc());
  return source_locs.empty() ? std::vector{fusion_group.stages[0].source_loc()} : source_locs;
}

std::vector<Tensor> tensors_of(const FusionGroup &fusion_group) {
  std::vector<Tensor> tensors;
  for (const Node &stage : fusion_group.stages)
    tensors = joined(std::move(tensors), stage.operands(), stage.results());
  return tensors;
}

std::vector<const void *> key_of(const FusionGroup &fusion_group) {
  std::vector<const void *> key;
  for (const Node &stage : fusion_group.stages)
    key = joined(std::move(key), structure_of(stage.regions()[0]));
  // A kernel packs constants, inlines scalar constants, and takes a repeated tensor only once.
  std::vector<Tensor> tensors = tensors_of(fusion_group);
  for (const Tensor &tensor : tensors) {
    auto first_place = std::ranges::find(tensors, id_of(tensor), id_of) - tensors.begin();
    key.push_back(reinterpret_cast<const void *>(first_place)); // NOLINT(performance-no-int-to-ptr)
    std::optional<Node> producer = producer_of(tensor);
    if (producer && producer->is<ops::Constant>())
      key.push_back(element_count(tensor.shape()) == 1 ? producer->id() : &ops::Constant::def);
  }
  return key;
}

std::optional<Link> link_from(const Region &region, const IsFree &is_free) {
  Tensor result = region.stitched.result();
  return has_one_use(result) ? link_between(region, users_of(result)[0], is_free) : std::nullopt;
}

std::optional<Link> link_between(const Region &region, const Node &reader, const IsFree &is_free) {
  if (!is_free(reader) || region.store.strides != row_major_strides(region.computed.shape()) ||
      element_count(reader.result().shape()) == 0)
    return std::nullopt;
  std::vector<Tensor> operands = reader.operands();
  auto place =
      std::ranges::find(operands, id_of(region.stitched.result()), id_of) - operands.begin();
  return Link{Region(reader), reader.regions()[0].arguments()[place]};
}

bool is_constant_operand(const Region &region, const Tensor &x) {
  return match<ops::Constant>(region.resolve(x).first).has_value();
}

bool reads_only_elementwise(const Node &stitched, const Tensor &x) {
  auto is_pointwise = [](const Node &user) { return role_of(user) == Role::pointwise; };
  std::vector<Tensor> operands = stitched.operands(), arguments = stitched.regions()[0].arguments();
  for (size_t i = 0; i < operands.size(); ++i)
    if (operands[i].is(x) && !std::ranges::all_of(users_of(arguments[i]), is_pointwise))
      return false;
  return true;
}

bool works_within_rows(const Region &region, const Tensor &x, const OpDef &row_op) {
  auto is_local = [&](const Node &user) {
    return role_of(user) == Role::pointwise || &user.def() == &row_op;
  };
  return (!region.root || &region.root->def() == &row_op) && x.shape() == region.computed.shape() &&
         std::ranges::all_of(users_of(x), is_local);
}

std::vector<Node> attention_from(Region region, const IsFree &is_free) {
  if (!is_matmul_of_activations(region)) return {};
  std::vector<Node> stages{region.stitched};
  bool has_softmax = false;
  while (stages.size() < max_attention_stages) {
    std::optional<Link> link = link_from(region, is_free);
    if (!link || !has_same_matrices(region.computed.shape(), link->argument.shape())) break;
    region = link->reader;
    stages.push_back(region.stitched);
    Tensor scores = regrouped(link->argument);
    if (is_matmul_of_activations(region)) {
      Shape shape = region.computed.shape();
      shape.back() = scores.dim(-1);
      bool mixes_values = has_softmax && has_one_use(scores) && scores.shape() == shape &&
                          region.fusion_root().operands()[0].is(scores);
      return mixes_values ? stages : std::vector<Node>();
    }
    if (!works_within_rows(region, scores, ops::Softmax::def)) break;
    has_softmax = has_softmax || region.root;
  }
  return {};
}

} // namespace sartor::codegen
