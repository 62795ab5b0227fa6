#include "compiler/decoding/decode_constants.h"

#include "backend/cpu/backend.h"
#include "compiler/decoding/decoder_graph.h"
#include "compiler/pipeline.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "passes/fusion/roles.h"
#include "runtime/exec/engine.h"
#include "support/dtype/lazy_array.h"
#include "support/integer.h"
#include "support/io/digest.h"
#include "support/io/stored_array.h"

namespace sartor {
namespace {

/// Constant folding serves smaller constants.
constexpr int64_t min_packed_elements = 1024;
/// A decoder that can take some of its rows runs on about this many bytes at a time, so
/// that its intermediate tensors stay in the cache.
constexpr int64_t decoding_step = 128 << 10;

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

void run_decoder(Engine &decoder, const std::vector<Array> &sources, std::byte *target) {
  std::vector<Array> aligned;
  aligned.reserve(sources.size());
  for (const Array &source : sources)
    aligned.push_back(stored_array(source.dtype(), source.shape(), {bytes_of(source), nullptr}));
  std::vector<ArrayView> views(aligned.begin(), aligned.end());
  std::vector<InputValue> inputs;
  inputs.reserve(views.size());
  for (const ArrayView &view : views) inputs.push_back({InputValue::Kind::tensor, {&view, 1}});
  ArraySink sink(target);
  decoder.run(inputs, sink);
}

/// Writes the result's bytes [first, end), for a decoder that takes any of its `rows`.
void decode_rows(Engine &decoder, std::vector<Array> sources, int64_t rows, int64_t row_bytes,
                 int64_t first, int64_t end, std::byte *target) {
  const Array packed = sources[0];
  int64_t width = packed.size() / rows, end_row = ceil_divide(end, row_bytes);
  int64_t step = std::max<int64_t>(decoding_step / std::max(row_bytes, width), 1);
  for (int64_t row = first / row_bytes; row < end_row; row += step) {
    int64_t count = std::min(step, end_row - row), start = row * row_bytes;
    int64_t from = std::max(start, first), to = std::min(start + count * row_bytes, end);
    with_elements(packed, row * width, count * width, [&](const Array &part) {
      sources[0] = part.reshaped({count, width});
      if (to - from == count * row_bytes)
        return run_decoder(decoder, sources, target + (from - first));
      Array whole = Array::empty(DType::uint8, {count * row_bytes});
      run_decoder(decoder, sources, whole.bytes());
      std::copy_n(whole.bytes() + (from - start), to - from, target + (from - first));
    });
  }
}

/// The float16 tensor that `x` widens and perhaps reshapes, or null.
Tensor widened_halves(const Tensor &x) {
  if (auto op = match<ops::Reshape>(x)) return widened_halves(op->x);
  auto op = match<ops::Astype>(x);
  return op && op->x.dtype() == DType::float16 && x.dtype() == DType::float32 ? op->x : Tensor();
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

  Array decoded(const Tensor &x) {
    Ints shape = evaluate(x.shape(), {});
    // A later pass that stores scales in float16 then need not test whether they fit.
    if (Tensor halves = widened_halves(x))
      return lazy_conversion(decoded(halves), x.dtype()).reshaped(shape);
    DecoderGraph decoder(x);
    std::string name = message("decode ", hash128(decoder.graph.str()));
    auto [entry, is_new] = executables_.try_emplace(name);
    if (is_new) {
      namespace cpu = codegen::cpu;
      Backends host{cpu::make_backend(cpu::targets_for({})[0], {})};
      entry->second = build_executable(decoder.graph, host, 1, true);
    }
    auto write = [executable = entry->second, rows = decoder.rows, size = dtype_size(x.dtype()),
                  total = element_count(shape)](const std::vector<Array> &arrays, int64_t first,
                                                int64_t count, std::byte *target) {
      // The engine is made for each call, so that its arena does not outlive the call.
      auto engine = load_executable(executable, make_thread_pool(1));
      if (rows == 0) return run_decoder(*engine, arrays, target);
      decode_rows(*engine, arrays, rows, total / rows * size, first * size, (first + count) * size,
                  target);
    };
    return lazy_array(x.dtype(), shape, {name, decoder.sources, write, decoder.rows > 0});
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
