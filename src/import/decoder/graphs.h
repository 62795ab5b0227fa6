// The two graphs of a decoder: one for whole sequences, and one that steps through them.
#pragma once

#include "import/decoder/transformer.h"
#include "runtime/language/step_program.h"
#include "sartor/graph.h"

namespace sartor::decoder {

/// From `input_ids`, int64 [batch, length], to `logits`, float32 [batch, length, vocabulary]. It
/// has no state.
Graph logits_graph(const Model &model);

/// The variables of a key/value cache, by name. All functions of a graph share them.
using CacheVariables = std::map<std::string, Tensor>;

/// Adds the inputs of a step program to a function of a graph.
/// The result's `cached` refers to `settings` and `variables`.
TransformerInputs step_inputs(Graph &graph, const StepSettings &settings, DType cache_dtype,
                              CacheVariables &variables);

/// The graph that a `LanguageModel` runs; see runtime/language/step_program.h. `cache_dtype` is
/// float32, float16 or int8.
Graph step_graph(const Model &model, const StepSettings &settings, DType cache_dtype);

/// Adds the function that gives these settings.
void add_settings(const Graph &graph, const StepSettings &settings);

} // namespace sartor::decoder
