#include "import/decoder/graphs.h"

#include "graph/rules.h"
#include "support/dtype/sparse_array.h"

namespace sartor::decoder {
namespace {

/// The key/value cache: a variable of [slots, heads, context, head size] for each name.
class KeyValueCache {
public:
  /// A run has the slots from `slot` on, and `keys` entries in each, with its new ones last.
  KeyValueCache(Graph function, CacheVariables &variables, const StepSettings &settings,
                DType dtype, Dim slot, Dim keys)
      : function_(std::move(function)), variables_(variables), settings_(settings), dtype_(dtype),
        slot_(std::move(slot)), keys_(std::move(keys)) {}

  Tensor operator()(const std::string &name, const Tensor &fresh) {
    if (dtype_ == DType::float32) return appended(name, fresh);
    if (dtype_ == DType::float16) {
      // A value past float16's range would turn into an infinity, and its scores into NaN.
      constexpr double max_float16 = 65504;
      return astype(appended(name, astype(clip(fresh, -max_float16, max_float16), dtype_)),
                    DType::float32);
    }
    Tensor scale = max(abs(fresh), -1, true) / 127;
    Tensor bytes = astype(round(fresh / maximum(scale, std::numeric_limits<float>::min())), dtype_);
    Tensor values = astype(appended(name, bytes), DType::float32);
    return values * appended(name + ".scales", scale);
  }

private:
  Tensor appended(const std::string &name, const Tensor &fresh) {
    Ints shape{settings_.slots, fresh.dim(1).value(), settings_.context, fresh.dim(3).value()};
    Tensor &whole = variables_[name];
    if (!whole)
      whole =
          variable(function_, name, read_only_zeros(fresh.dtype(), shape), std::string(state_role));
    Dim end_slot = slot_ + fresh.dim(0);
    Tensor written = slice_update(whole, fresh, {slot_, 0, keys_ - fresh.dim(2), 0},
                                  {end_slot, shape[1], keys_, shape[3]});
    function_.assign(whole, written);
    return conform_to(
        crop(written, {slot_, 0, 0, 0}, {shape[0] - end_slot, 0, shape[2] - keys_, 0}),
        {fresh.dim(0), shape[1], keys_, shape[3]});
  }

  Graph function_;
  CacheVariables &variables_;
  const StepSettings &settings_;
  DType dtype_;
  Dim slot_, keys_;
};

} // namespace

Graph logits_graph(const Model &model) {
  Graph graph;
  SourceLocScope source_loc(graph, {"input", "input_ids"});
  Tensor tokens = graph.input("input_ids", {"batch", "length"}, DType::int64);
  const Dim &length = tokens.dim(1);
  if (model.is_context_strict)
    add_check(graph, {Relation::at_most, length, model.context,
                      "the length ({}) must be within the model's context ({})"});
  Tensor positions = reshape(iota(graph, length), {1, length});
  graph.output("logits",
               transformer_logits(model, graph, {tokens, positions, sizes(graph, {length})}));
  return graph;
}

TransformerInputs step_inputs(Graph &graph, const StepSettings &settings, DType cache_dtype,
                              CacheVariables &variables) {
  SourceLocScope source_loc(graph, {"input", step::tokens});
  TransformerInputs inputs{graph.input(step::tokens, {"batch", "length"}, DType::int64),
                           graph.input(step::positions, {"batch", "length"}, DType::int64),
                           graph.input(step::lengths, {"batch"}, DType::int64),
                           graph.input(step::wanted, {"wanted"}, DType::int64)};
  Tensor mask = graph.input(step::mask, {"batch", "keys"}, DType::boolean);
  Dim slot = bind_sizes(graph.input(step::slot, {1}, DType::int64))[0];
  Dim batch = mask.dim(0), keys = mask.dim(1), length = inputs.tokens.dim(1);
  add_check(graph,
            {Relation::at_most, length, keys, "the new tokens ({}) must be among the keys ({})"});
  add_check(graph,
            {Relation::at_most, keys, settings.context, "the keys ({}) must fit the context ({})"});
  add_check(graph, {Relation::at_most, slot + batch, settings.slots,
                    "the batch must end ({}) within the cache's slots ({})"});
  inputs.mask = reshape(mask, {batch, 1, 1, keys});
  inputs.cached = KeyValueCache(graph, variables, settings, cache_dtype, slot, keys);
  return inputs;
}

Graph step_graph(const Model &model, const StepSettings &settings, DType cache_dtype) {
  Graph graph;
  CacheVariables variables;
  TransformerInputs inputs = step_inputs(graph, settings, cache_dtype, variables);
  SourceLocScope source_loc(graph, {"output", step::logits});
  graph.output(step::logits, transformer_logits(model, graph, inputs));
  add_settings(graph, settings);
  return graph;
}

void add_settings(const Graph &graph, const StepSettings &settings) {
  Graph function = graph.function(step::settings_function);
  for (const auto &[name, array] : settings.as_arrays())
    function.output(name, constant(graph, array));
}

} // namespace sartor::decoder
