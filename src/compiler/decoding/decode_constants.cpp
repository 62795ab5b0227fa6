#include "compiler/decoding/decode_constants.h"

#include "backend/cpu/backend.h"
#include "compiler/pipeline.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "passes/fusion/roles.h"
#include "runtime/exec/engine.h"
#include "support/dtype/lazy_array.h"
#include "support/io/digest.h"
#include "support/io/stored_array.h"

namespace sartor {
namespace {

/// Constant folding serves smaller constants.
constexpr int64_t min_packed_elements = 1024;
/// A graph's text leaves out larger constants.
constexpr int64_t max_printed_elements = 64;

/// What is known of a tensor that depends only on constants.
struct Derivation {
  /// The size of the largest integer constant behind it that could hold packed weights, or 0.
  int64_t packed_bits = 0;
  /// Whether bit fields of such a constant are extracted on the way.
  bool is_decoded = false;
};

class ArraySink final : public OutputSink {
public:
  explicit ArraySink(std::byte *target) : target_(target) {}

  std::byte *place(int /*position*/, const ArrayView & /*unplaced*/) override { return target_; }
  void give(int /*position*/, const List & /*list*/, const TensorType &type) override {
    fail("internal error: expected a tensor from a decoder, got ", type);
  }

private:
  std::byte *target_;
};

/// The engine is made for each run, so that its arena does not outlive the run.
void run_decoder(const Executable &decoder, const std::vector<Array> &sources, std::byte *target) {
  std::vector<Array> aligned;
  aligned.reserve(sources.size());
  for (const Array &source : sources)
    aligned.push_back(stored_array(source.dtype(), source.shape(), {bytes_of(source), nullptr}));
  std::vector<ArrayView> views(aligned.begin(), aligned.end());
  std::vector<InputValue> inputs;
  inputs.reserve(views.size());
  for (const ArrayView &view : views) inputs.push_back({InputValue::Kind::tensor, {&view, 1}});
  ArraySink sink(target);
  load_executable(decoder, make_thread_pool(1))->run(inputs, sink);
}

class ConstantDecoder {
public:
  void survey(const Block &block) {
    for (const Node &node : block.nodes()) {
      for (const Block &region : node.regions()) survey(region);
      if (std::optional<Derivation> derivation = derive(node))
        for (const Tensor &result : node.results()) derived_[id_of(result)] = *derivation;
    }
  }

  void find_decoded(const Block &block) {
    for (const Node &node : block.nodes()) {
      for (const Block &region : node.regions()) find_decoded(region);
      if (node.results().size() == 1 && is_worth_decoding(node))
        decoded_[node.id()] = decoded(node.result());
    }
  }

  void apply(const Graph &graph) {
    if (decoded_.empty()) return;
    rewrite(graph, [&](const Node &node) -> Replacement {
      auto entry = decoded_.extract(node.id());
      return entry ? Replacement(constant(graph, entry.mapped())) : Replacement();
    });
  }

private:
  std::optional<Derivation> derive(const Node &node) const {
    const OpDef &def = node.def();
    if (auto op = node.as<ops::Constant>()) {
      bool may_be_packed = is_integer(op->value.dtype()) && op->value.size() >= min_packed_elements;
      return Derivation{may_be_packed ? op->value.byte_size() * 8 : 0};
    }
    if (def.traits.effect || def.traits.runtime_op || def.traits.containers || def.regions > 0 ||
        def.binds_symbols() || node.is<ops::Dequantize>() || is_contraction_layer(node))
      return std::nullopt;
    Derivation all;
    for (const Tensor &operand : node.operands()) {
      auto entry = derived_.find(id_of(operand));
      if (entry == derived_.end()) return std::nullopt;
      all.packed_bits = std::max(all.packed_bits, entry->second.packed_bits);
      all.is_decoded = all.is_decoded || entry->second.is_decoded;
    }
    if (!is_static(node)) return std::nullopt;
    bool reads_fields = is_any<ops::RightShift, ops::BitwiseAnd, ops::BitCast>(node);
    all.is_decoded = all.is_decoded || (reads_fields && all.packed_bits > 0);
    // Each weight takes a bit at least, so a larger result is better computed where it is used.
    for (const Tensor &result : node.results())
      if (all.is_decoded && element_count(result.shape()).value() > all.packed_bits)
        return std::nullopt;
    return all;
  }

  static bool is_static(const Node &node) {
    for (const Attribute &attribute : node.args().attributes)
      if (!to_static(sizes_in(attribute))) return false;
    return std::ranges::all_of(node.results(), [](const Tensor &x) {
      return x.type().is_tensor() && to_static(x.shape());
    });
  }

  /// Whether the node gives decoded values to an op that stays in the graph.
  bool is_worth_decoding(const Node &node) const {
    auto entry = derived_.find(id_of(node.result()));
    return entry != derived_.end() && entry->second.is_decoded &&
           element_count(node.result().shape()) != 0 &&
           std::ranges::any_of(users_of(node.result()), [&](const Node &user) {
             return user.results().size() != 1 || !derived_.contains(id_of(user.result()));
           });
  }

  /// Builds `x` in `decoder`, with an input for each constant that is not small.
  static void add_producers(const Tensor &x, Graph &decoder, TensorMap &map,
                            std::vector<Array> &sources) {
    if (map.contains(id_of(x))) return;
    Node node = producer_of(x).value();
    if (auto op = node.as<ops::Constant>(); op && op->value.size() > max_printed_elements) {
      map[id_of(x)] = decoder.typed_input(message("x", sources.size()), x.type());
      return sources.push_back(op->value);
    }
    for (const Tensor &operand : node.operands()) add_producers(operand, decoder, map, sources);
    replay(node, decoder, map);
  }

  Array decoded(const Tensor &x) {
    Graph decoder;
    TensorMap map;
    std::vector<Array> sources;
    add_producers(x, decoder, map, sources);
    decoder.output("y", map.at(id_of(x)));
    std::string name = message("decode ", hash128(decoder.str()));
    auto [entry, is_new] = executables_.try_emplace(name);
    if (is_new) {
      namespace cpu = codegen::cpu;
      Backends host{cpu::make_backend(cpu::targets_for({})[0], {})};
      entry->second = build_executable(decoder, host, 1, true);
    }
    auto write = [executable = entry->second](const std::vector<Array> &arrays, int64_t, int64_t,
                                              std::byte *target) {
      run_decoder(executable, arrays, target);
    };
    return lazy_array(x.dtype(), evaluate(x.shape(), {}), {name, sources, write, false});
  }

  std::unordered_map<const void *, Derivation> derived_;
  /// By node.
  std::unordered_map<const void *, Array> decoded_;
  /// By the name of their recipe, so that layers of one shape and format share one.
  std::map<std::string, Executable> executables_;
};

} // namespace

void decode_constants(const Graph &graph) {
  ConstantDecoder decoder;
  decoder.survey(body_of(graph));
  decoder.find_decoded(body_of(graph));
  decoder.apply(graph);
}

} // namespace sartor
