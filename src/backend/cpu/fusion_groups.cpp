#include "backend/cpu/fusion_groups.h"

#include "backend/cpu/gemm/compressed/int8_gemm.h"
#include "backend/cpu/gemm/compressed/weights.h"
#include "backend/cpu/gemm/tiling.h"
#include "passes/fusion/roles.h"
#include "passes/layout/windows.h"
#include "runtime/exec/inputs.h"
#include "support/shape/polynomial.h"

#include <unordered_set>

namespace sartor::codegen::cpu {
namespace {

constexpr size_t max_siblings = 3;
constexpr size_t max_joined_updates = 4;
constexpr int64_t max_ring_rows = 7;
// With fewer blocks of rows, threads must divide the columns too, so none would own whole rows.
constexpr int64_t min_normed_blocks = 16;

Dim bytes_of(const Tensor &x) { return element_count(x.shape()) * dtype_size(x.dtype()); }

Tensor before_dequantize(const Tensor &x) {
  auto op = match<ops::DequantizeLoad>(x);
  return op && has_one_use(x) ? op->x : x;
}

class FusionGroupFinder {
public:
  FusionGroupFinder(const Block &block, const Target &target,
                    std::vector<FusionGroup> &fusion_groups)
      : target_(target), fusion_groups_(fusion_groups), nodes_(block.nodes()) {
    for (const Node &node : nodes_) {
      ahead_.insert(node.id());
      if (node.is<ops::Stitched>()) free_.insert(node.id());
    }
  }

  void find() {
    for (const Node &node : nodes_) {
      ahead_.erase(node.id());
      if (!node.is<ops::Stitched>())
        for (const Block &inner : node.regions())
          FusionGroupFinder(inner, target_, fusion_groups_).find();
      if (!free_.contains(node.id())) continue;
      Region region(node);
      if (region.root && element_count(node.result().shape()) != 0) {
        claim(FusionGroup::Kind::attention, attention_from(region, is_free_));
        if (free_.contains(node.id()))
          claim(FusionGroup::Kind::depth_first, depth_first_from(region));
        if (free_.contains(node.id())) claim(FusionGroup::Kind::normed_matmul, norm_after(region));
        if (free_.contains(node.id())) claim(FusionGroup::Kind::joined_matmul, siblings_of(region));
      }
      if (!region.root) claim(FusionGroup::Kind::joined_loop, updates_from(region));
      free_.erase(node.id());
    }
  }

private:
  void claim(FusionGroup::Kind kind, const std::vector<Node> &stages) {
    if (stages.size() < 2) return;
    for (const Node &stage : stages) free_.erase(stage.id());
    fusion_groups_.emplace_back(kind, stages);
  }

  /// Whether the region is a convolution whose weights stay in the cache. Depth-first fusion reads
  /// all of them for every row.
  bool is_light_convolution(const Region &region) const {
    auto op = region.root_as<ops::Convolve>();
    return op && op->groups == 1 && op->x.rank() == 4 &&
           !has_compressed_floats(region.fusion_root()) &&
           can_pack_ahead(region, convolution_weights(region, *op)) &&
           provably_at_most(bytes_of(op->weights), target_.cache_bytes / 4);
  }

  static bool is_depth_first_window(const Region &region) {
    return region.root && is_depthwise(*region.root) && region.computed.rank() == 4 &&
           window_axes(*region.root)[0].span() <= max_ring_rows;
  }

  /// Kernels on bytes are so fast that even a small image costs them much to pass between cores.
  bool is_small_image(const Tensor &image) const {
    int64_t share = dtype_size(image.dtype()) == 1 ? 16 : 2;
    return provably_at_most(bytes_of(image), target_.cache_bytes / share);
  }

  /// The region that reads this region's image, if its fusion root takes the image unchanged. With
  /// `must_be_large`, the image must also not be small.
  std::optional<Region> image_reader(const Region &region, bool must_be_large) const {
    std::optional<Link> link = link_from(region, is_free_);
    if (!link || !link->reader.root || !has_one_use(link->argument) ||
        !before_dequantize(link->reader.root->operands()[0]).is(link->argument) ||
        region.computed.shape() != link->argument.shape() ||
        (must_be_large && is_small_image(link->argument)))
      return std::nullopt;
    return link->reader;
  }

  std::vector<Node> depth_first_from(Region region) const {
    std::vector<Node> stages{region.stitched};
    if (is_light_convolution(region)) {
      // A convolution with many taps has more to gain from large tiles or from Winograd.
      auto op = ops::Convolve::read(region.fusion_root().args());
      if (!is_shallow_convolution(region.fusion_root()) && op.weights.dim(2) != 1) return {};
      std::optional<Region> window = image_reader(region, true);
      if (!window) return {};
      region = *window;
      stages.push_back(region.stitched);
    }
    if (!is_depth_first_window(region)) return {};
    std::optional<Region> last = image_reader(region, stages.size() == 1);
    if (last && is_light_convolution(*last) && is_pointwise_convolution(last->fusion_root()))
      stages.push_back(last->stitched);
    return stages;
  }

  /// The region's matmul, if its right operand is a constant matrix.
  static std::optional<ops::BatchMatmul> projection_of(const Region &region) {
    auto op = region.root ? as_matmul(*region.root) : std::nullopt;
    bool projects = op && op->x2.rank() == 2 && is_constant_operand(region, op->x2) &&
                    can_pack_ahead(region, {op->x2, region.resolve(op->x2).second, 0});
    return projects ? op : std::nullopt;
  }

  /// Whether a later region could run right after the node that the search has reached.
  bool could_run_now(const Region &region) const {
    return std::ranges::all_of(region.stitched.operands(), [&](const Tensor &x) {
      std::optional<Node> producer = producer_of(x);
      bool is_there =
          !producer || producer->is<ops::Constant>() || !ahead_.contains(producer->id());
      return is_there && element_count(x.shape()).is_constant();
    });
  }

  std::vector<Node> norm_after(const Region &matmul) const {
    std::optional<ops::BatchMatmul> op = projection_of(matmul);
    if (!op) return {};
    const Shape &shape = matmul.computed.shape();
    Dim weight_bytes =
        element_count(op->x2.shape()) * dtype_size(matmul.fusion_root().result().dtype());
    Dim rows = element_count(sublist(shape, 0, std::ssize(shape) - 1));
    if (!rows.is_constant() ||
        rows.value() < min_normed_blocks * max_block_rows(weight_bytes, target_))
      return {};
    for (const Node &user : users_of(matmul.stitched.result())) {
      std::optional<Link> link = link_between(matmul, user, is_free_);
      if (link && link->reader.root && link->argument.dim(-1) == shape.back() &&
          works_within_rows(link->reader, link->argument, ops::LayerNormCore::def) &&
          could_run_now(link->reader))
        return {matmul.stitched, user};
    }
    return {};
  }

  /// The left operand of the region's matmul, if all other operands of the region are constant.
  static Tensor projected_operand(const Region &region) {
    std::optional<ops::BatchMatmul> op = projection_of(region);
    if (!op) return {};
    Tensor data = region.resolve(op->x1).first;
    auto is_known = [&](const Tensor &x) { return x.is(data) || match<ops::Constant>(x); };
    return std::ranges::all_of(region.stitched.operands(), is_known) ? data : Tensor();
  }

  std::vector<Node> siblings_of(const Region &first) const {
    Tensor data = projected_operand(first);
    // A data-dependent size may be bound or checked between two of the matmuls.
    if (!data || depends_on_data(element_count(first.computed.shape()))) return {};
    std::vector<Node> stages{first.stitched};
    for (const Node &user : users_of(data) | std::views::reverse) {
      if (stages.size() == max_siblings) break;
      if (user.id() == first.stitched.id() || !free_.contains(user.id())) continue;
      Region other(user);
      if (Tensor operand = projected_operand(other);
          operand && operand.is(data) && has_same_tiles(other, first))
        stages.push_back(user);
    }
    return stages;
  }

  /// Whether the region computes a variable's next value in one loop, with no lookup and no view of
  /// its result.
  static bool is_plain_update(const Region &region) {
    Tensor result = region.stitched.result();
    auto is_assignment = [](const Node &user) {
      auto output = user.as<ops::Output>();
      return output && variable_of_port(output->name);
    };
    Block body = region.stitched.regions()[0];
    return !region.root && result.dtype() == DType::float32 && element_count(result.shape()) != 0 &&
           region.computed.is(body.results()[0]) &&
           std::ranges::any_of(users_of(result), is_assignment) &&
           std::ranges::none_of(body.nodes(),
                                [](const Node &node) { return role_of(node) == Role::lookup; });
  }

  /// Whether an update has the shape of the `stages` and shares a tensor of that size with them.
  static bool shares_pass(const std::vector<Node> &stages, const Region &update) {
    const Shape &shape = update.computed.shape();
    std::vector<Tensor> known = tensors_of({FusionGroup::Kind::joined_loop, stages});
    auto is_shared = [&](const Tensor &x) {
      return element_count(x.shape()) == element_count(shape) &&
             std::ranges::find(known, id_of(x), id_of) != known.end();
    };
    auto is_read_in_step = [&](const Node &stage) {
      return reads_only_elementwise(update.stitched, stage.result());
    };
    return shape == stages[0].result().shape() &&
           std::ranges::any_of(update.stitched.operands(), is_shared) &&
           std::ranges::all_of(stages, is_read_in_step);
  }

  /// The updates that follow the first directly. Only scalars that do not depend on them, such as a
  /// step size, may lie between.
  std::vector<Node> updates_from(const Region &first) const {
    if (!is_plain_update(first)) return {};
    std::vector<Node> stages{first.stitched};
    auto uses_stage = [&](const Tensor &x) {
      return std::ranges::any_of(stages, [&](const Node &stage) { return stage.result().is(x); });
    };
    for (auto next = nodes_.end() - std::ssize(ahead_);
         next != nodes_.end() && stages.size() < max_joined_updates; ++next) {
      if (next->is<ops::Constant>() || next->is<ops::Input>()) continue;
      if (!free_.contains(next->id())) break;
      if (Region region(*next); is_plain_update(region) && shares_pass(stages, region))
        stages.push_back(*next);
      else if (next->result().rank() > 0 || std::ranges::any_of(next->operands(), uses_stage))
        break;
    }
    return stages;
  }

  /// Whether two projections of one tensor get the same micro-kernel and the same work items.
  static bool has_same_tiles(const Region &a, const Region &b) {
    auto traits_of = [](const Region &region) {
      std::vector<TensorType> types = types_of(sublist(region.fusion_root().operands(), 0, 2));
      std::optional<NestedLoad> load = dequantization_of(region.fusion_root(), 1);
      if (load && load->minimum) types[1].dtype = load->x.dtype();
      return std::pair{types, load && suits_int8_gemm(*load)};
    };
    return traits_of(a) == traits_of(b);
  }

  const Target &target_;
  std::vector<FusionGroup> &fusion_groups_;
  std::vector<Node> nodes_;
  /// `ahead_` holds the block's nodes that are yet to be visited, and `free_` the unvisited regions
  /// that are in no fusion group.
  std::unordered_set<const void *> ahead_, free_;
  IsFree is_free_ = [this](const Node &node) { return free_.contains(node.id()); };
};

} // namespace

void form_fusion_groups(const Graph &graph, const Target &target) {
  std::vector<FusionGroup> fusion_groups;
  FusionGroupFinder(body_of(graph), target, fusion_groups).find();
  for (const FusionGroup &group : fusion_groups) group.enclose();
}

bool is_depthwise(const Node &fusion_root) {
  auto op = fusion_root.as<ops::Convolve>();
  return op ? op->groups > 1 && op->weights.dim(0) == op->groups && op->weights.dim(1) == 1
            : fusion_root.is<ops::Pool>();
}

} // namespace sartor::codegen::cpu
