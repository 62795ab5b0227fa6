// The entry point of quantisation. It checks the options, and passes the quantiser a callback that
// compiles graphs.
#include "sartor/quantize.h"

#include "compiler/graph_files.h"
#include "compiler/pinned_copy.h"
#include "graph/rules.h"
#include "npu/lower/constants.h"
#include "quantize/search.h"
#include "sartor/compile.h"

namespace sartor {
namespace {

void check_block_options(const std::string &to, const QuantizeOptions &options) {
  if (to != "int4-weights" && (options.block_size || options.zero_points))
    fail("expected ", options.block_size ? "block_size" : "zero_points",
         " only with int4-weights, got it with ", to);
  if (options.block_size && !contains(Ints{16, 32, 64, 128, 256}, *options.block_size))
    fail("block_size must be 16, 32, 64, 128 or 256, got ", *options.block_size);
}

Quantization quantize_and_measure(const Graph &graph, const std::string &to,
                                  const QuantizeOptions &options) {
  using namespace quantizer;
  expect_choice("to", to, {"int8", "int8-weights", "int4-weights"});
  check_block_options(to, options);
  if (to == "int8" && options.calibration.empty())
    fail("expected calibration inputs for int8, got none");
  if (to == "int8" && graph.functions().size() > 1)
    fail("expected a graph of one function for int8, got ", graph.functions());
  for (auto [name, limit] : {std::pair{"max_kl", options.max_kl}, {"max_rms", options.max_rms}})
    if (!(limit >= 0)) fail(name, " must be 0 or more, got ", limit);

  Graph source = pinned_copy(graph, {.dims = options.dims, .constants = options.constants}, "");
  tosa::Constants constants;
  FloatModel model(source, [&](const Tensor &x) { return constants.of(x); });
  if (model.layers.size() == 0)
    fail("expected a convolution, a matrix product or an embedding with constant float weights, "
         "got none");
  Precision wanted = to == "int8"           ? Precision::int8_static
                     : to == "int8-weights" ? Precision::int8_weights
                                            : Precision::int4_weights;
  auto compile_copy = [&](const Graph &copy) {
    copy_details(source, copy);
    return compile(copy, {.threads = options.threads, .cache = false});
  };
  Quantization result =
      quantize_within_limits(model, initial_plan(model, wanted, options), options, compile_copy);
  copy_details(source, result.graph);
  return result;
}

} // namespace

Quantization quantize_graph(const Graph &graph, const std::string &to,
                            const QuantizeOptions &options) {
  return with_checked_weights(graph, [&] { return quantize_and_measure(graph, to, options); });
}

} // namespace sartor
