#include "compiler/language/decoder_weights.h"

#include "backend/common/plan/launches.h"
#include "compiler/language/exported/patterns.h"
#include "graph/rewrite.h"
#include "graph/rules.h"
#include "quantize/weights.h"
#include "runtime/device/cpu/machine.h"
#include "runtime/language/step_program.h"
#include "support/dtype/element.h"

namespace sartor {
namespace {

using decoder::Part;

struct DecoderMatrix {
  std::string name;
  Array floats;
  int64_t k_axis;
  DType dtype;
  std::vector<float> importance;
};

/// Null unless the files hold this weight as floats of that rank. The transformer reports the rest.
const Array *float_weight(const decoder::Model &model, const std::string &name, int64_t rank) {
  auto found = model.tensors.find(name);
  if (found == model.tensors.end()) return nullptr;
  const Array &data = found->second.data;
  bool is_usable = is_float(data.dtype()) && dtype_size(data.dtype()) >= 2;
  return is_usable && data.rank() == rank && data.size() > 0 ? &data : nullptr;
}

/// Without calibration inputs, the gains of the norm before a matrix are the best guess at the size
/// of each channel of its input.
std::vector<float> importance_after(const decoder::Model &model, const Array &norm) {
  std::vector<float> gains = get_elements<float>(norm);
  double mean = 0;
  for (float &gain : gains) {
    gain += model.norms_lack_one ? 1 : 0;
    gain *= gain;
    mean += gain / static_cast<double>(gains.size());
  }
  if (!std::isnormal(mean)) return {};
  // The floor keeps a channel whose gain is 0 from making a block's sums 0.
  for (float &gain : gains) gain = static_cast<float>(gain / mean + 1e-2);
  return gains;
}

std::vector<DecoderMatrix> matrices_of(const decoder::Model &model, DType dtype) {
  std::vector<DecoderMatrix> matrices;
  // Returns whether it added the matrix. In GGUF files, two parts may have one name.
  auto add = [&](Part part, int64_t layer, DType type, std::optional<Part> norm = {}) {
    std::string name = model.name_of(part, layer) + ".weight";
    const Array *floats = float_weight(model, name, 2);
    if (!floats || std::ranges::count(matrices, name, &DecoderMatrix::name) > 0) return false;
    int64_t k_axis = model.is_transposed && part >= Part::attention_norm ? 0 : 1;
    const Array *gains =
        norm ? float_weight(model, model.name_of(*norm, layer) + ".weight", 1) : nullptr;
    bool has_gains = gains && gains->size() == floats->shape()[k_axis];
    matrices.push_back({name, *floats, k_axis, type,
                        has_gains ? importance_after(model, *gains) : std::vector<float>()});
    return true;
  };
  // No later layer averages out the head's noise.
  bool has_own_head = add(Part::head, 0, DType::int8, Part::final_norm);
  add(Part::embedding, 0, has_own_head ? dtype : DType::int8);
  for (int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    for (Part part : {Part::query, Part::key, Part::value, Part::query_key_value})
      add(part, layer, dtype, Part::attention_norm);
    for (Part part : {Part::gate, Part::up, Part::gate_up}) add(part, layer, dtype, Part::mlp_norm);
    for (Part part : {Part::attention_output, Part::down}) add(part, layer, dtype);
  }
  return matrices;
}

std::vector<quantizer::QuantizedWeights>
quantized_matrices(const std::vector<DecoderMatrix> &matrices, int threads) {
  std::vector<quantizer::QuantizedWeights> results(matrices.size());
  codegen::in_parallel(matrices.size(), threads > 0 ? threads : available_cpus(), [&](size_t i) {
    const DecoderMatrix &matrix = matrices[i];
    in_context(message("tensor ", quote(matrix.name)), [&] {
      results[i] =
          quantizer::to_lazy_blocks(matrix.floats, matrix.k_axis, matrix.dtype, matrix.importance);
    });
  });
  return results;
}

/// The matrix that a matmul multiplies by, or that the tokens index, and its axis along K.
std::pair<Tensor, int64_t> matrix_read_by(const Node &node) {
  if (auto op = node.as<ops::Take>()) {
    Tensor ids = exported::before_copies(op->indices);
    while (auto reshaped = match<ops::Reshape>(ids)) ids = exported::before_copies(reshaped->x);
    auto input = match<ops::Input>(ids);
    if (!input || input->name != step::tokens || op->axis != 0) return {};
    return {exported::before_copies(op->x), 1};
  }
  if (!is_any<ops::Matmul, ops::Gemm>(node) || node.operands()[1].rank() != 2) return {};
  auto gemm = node.as<ops::Gemm>();
  int64_t k_axis = gemm && gemm->transpose_b ? 1 : 0;
  Tensor matrix = exported::before_copies(node.operands()[1]);
  if (auto op = match<ops::Transpose>(matrix))
    return {exported::before_copies(op->x), permutation_of(*op)[k_axis]};
  return {matrix, k_axis};
}

} // namespace

void quantize_decoder_weights(decoder::Model &model, DType dtype, int threads) {
  for (const auto &[name, tensor] : model.tensors)
    if (!tensor.format.empty())
      fail("expected float weights to quantise to ", dtype, ", got ", quote(name), " in ",
           tensor.format, "; leave out the option weights to run the model as it is");
  std::vector<DecoderMatrix> matrices = matrices_of(model, dtype);
  std::vector<quantizer::QuantizedWeights> results = quantized_matrices(matrices, threads);
  for (size_t i = 0; i < matrices.size(); ++i)
    model.quantized[matrices[i].name] = [weights = results[i]](const Graph &graph) {
      return weights.dequantized(graph);
    };
}

Graph with_quantized_weights(const Graph &graph, DType dtype, int threads) {
  Dim vocabulary = graph.outputs().at(0).type.shape.at(2);
  std::vector<Tensor> constants;
  std::vector<DecoderMatrix> matrices;
  for (const Node &node : body_of(graph).nodes()) {
    auto [matrix, k_axis] = matrix_read_by(node);
    auto stored = matrix ? match<ops::Constant>(matrix) : std::nullopt;
    if (!stored || matrix.rank() != 2 || !is_float(matrix.dtype()) || stored->value.size() == 0)
      continue;
    auto index = std::ranges::find(constants, id_of(matrix), id_of) - constants.begin();
    if (index == std::ssize(constants)) {
      constants.push_back(matrix);
      matrices.push_back({producer_of(matrix).value().source_loc().name.value_or(""),
                          stored->value,
                          k_axis,
                          dtype,
                          {}});
    }
    bool is_head = !node.is<ops::Take>() && matrix.dim(1 - k_axis) == vocabulary;
    if (is_head) matrices[index].dtype = DType::int8;
  }
  std::vector<quantizer::QuantizedWeights> results = quantized_matrices(matrices, threads);
  for (size_t i = 0; i < constants.size(); ++i) {
    Node node = producer_of(constants[i]).value();
    SourceLocScope source_loc(graph, node.source_loc());
    replace_node(node, build_before(node, [&] {
                   return std::vector{astype(results[i].dequantized(graph), constants[i].dtype())};
                 }));
  }
  return copy_graph(graph);
}

} // namespace sartor
