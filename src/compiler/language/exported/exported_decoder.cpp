#include "compiler/language/exported/exported_decoder.h"

#include "compiler/language/exported/patterns.h"
#include "graph/rewrite.h"
#include "import/decoder/graphs.h"
#include "support/io/mapped_file.h"

namespace sartor::exported {
namespace {

onnx::InlineModel read_decoder_model(const std::filesystem::path &file) {
  onnx::InlineModel model(map_file(file), file);
  // A cache that evicts old keys could not be cut back to a prefix. The window hides them anyway.
  model.drop_attribute("GroupQueryAttention", "sliding_window_cache");
  return model;
}

void replace_with(const Node &node, const std::function<Tensor()> &make) {
  SourceLocScope source_loc(node.graph(), node.source_loc());
  in_context(node.source_loc(), [&] {
    replace_node(node, build_before(node, [&] {
                   Tensor value = make();
                   const Shape &shape = node.result().shape();
                   return std::vector{value.shape() == shape ? value : conform_to(value, shape)};
                 }));
  });
}

/// Builds one function of the step program.
class StepFunction {
public:
  StepFunction(const Decoder &decoder, Graph function, decoder::TransformerInputs step)
      : decoder_(decoder), function_(std::move(function)), step_(std::move(step)) {}

  /// The main function: the model with a past.
  void build_step(bool takes_one_token) {
    Dim keys = step_.mask.dim(3),
        batch = decoder_.survey.batch_obstacle.empty() ? step_.tokens.dim(0) : 1;
    Shape shape{batch, takes_one_token ? 1 : step_.tokens.dim(1)};
    import_model({conform_to(step_.tokens, shape), conform_to(step_.positions, shape),
                  conform_to(reshape(step_.mask, {step_.mask.dim(0), keys}), {batch, keys})});
    add_logits();
    std::map<std::string, CacheAppend> appends;
    for (const auto &[name, port] : decoder_.survey.caches) {
      std::optional<CacheAppend> append = CacheAppend::of(outputs_.at(port.output));
      if (!append)
        fail("expected the output ", quote(port.output), " to extend ", quote(name),
             " at every length, got another value");
      appends.emplace(name, *append);
    }
    switch_by_whole_lengths();
    if (std::ranges::any_of(appends, [](const auto &entry) { return entry.second.is_scatter; }))
      attend_by_mask();
    for (const auto &[name, append] : appends)
      replace_with(append.node, [&] { return cached(name, append.fresh); });
    expect_unread_pasts();
  }

  /// The prompt function: the model without a past, for which a merged decoder has a branch.
  void build_prompt() {
    const Shape &shape = step_.tokens.shape();
    import_model({step_.tokens, step_.positions,
                  broadcast_to(constant(function_, Array::scalar(true)), shape), false});
    for (const auto &[name, port] : decoder_.survey.caches) {
      SourceLocScope source_loc(function_, {"output", port.output});
      cached(name, conform_to(outputs_.at(port.output), port.shape(shape[0], shape[1])));
    }
    add_logits();
    switch_by_whole_lengths();
  }

private:
  /// Each past is a broadcast input, which nothing can fold, until its append is replaced.
  void import_model(const DecoderRun &run) {
    run_ = run;
    size_t earlier = body_of(function_).nodes().size();
    std::vector<Tensor> values;
    for (const DecoderInput &input : decoder_.inputs) {
      if (input.role != Role::past) {
        values.push_back(input_value(input, run));
        continue;
      }
      Shape shape = decoder_.survey.caches.at(input.name)
                        .shape(run.tokens.dim(0), run.mask.dim(1) - run.tokens.dim(1));
      Tensor stand_in = run.has_past ? function_.input("past " + input.name, {}, input.type.dtype)
                                     : constant(function_, Array::zeros(input.type.dtype, {}));
      stand_ins_[input.name] = stand_in;
      values.push_back(broadcast_to(stand_in, shape));
    }
    for (const auto &[name, value] : decoder_.model.build(function_, values))
      outputs_[name] = value;
    nodes_ = body_of(function_).nodes();
    nodes_.erase(nodes_.begin(), nodes_.begin() + static_cast<int64_t>(earlier));
  }

  void add_logits() {
    const std::string &name = decoder_.survey.logits;
    SourceLocScope source_loc(function_, {"output", name});
    Tensor logits = wanted_logits(outputs_.at(name), run_.tokens, step_.wanted);
    if (!logits) fail("expected logits for each token, got ", outputs_.at(name).type());
    function_.output(step::logits, astype(logits, DType::float32));
  }

  /// A chunk of a prompt must take the tables that the whole prompt would.
  void switch_by_whole_lengths() {
    if (decoder_.survey.short_context == 0) return;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      auto found = LengthSwitch::of(nodes_[i], run_.mask.dim(1), run_.positions);
      if (!found) continue;
      Node flag = producer_of(found->is_long).value();
      replace_with(flag, [&] {
        return reshape(greater(max(step_.lengths), found->threshold), found->is_long.shape());
      });
      i -= std::erase_if(nodes_, [&](const Node &node) { return node.id() == flag.id(); });
    }
  }

  /// GroupQueryAttention keeps each sequence's keys from index 0 on, and the slots keep them so
  /// that they end together.
  void attend_by_mask() {
    Dim keys = run_.mask.dim(1);
    for (const Node &node : attentions_by_lengths(nodes_)) {
      OpArgs args = node.args();
      std::span<std::vector<Tensor>> limits = key_limits(args);
      // With a bias, sequences run one at a time, and the two orders are the same.
      if (!limits[0].empty()) continue;
      replace_with(node, [&] {
        limits[0] = {reshape(run_.mask, {run_.mask.dim(0), 1, 1, keys})};
        limits[1] = {sizes(function_, {keys - run_.tokens.dim(1)})};
        limits[2] = {};
        return build(function_, node.def(), args)[0];
      });
    }
  }

  /// Appends to the cache, which is [batch, heads, positions, size] whatever the port's layout, and
  /// returns all of it in the layout and the type of `fresh`.
  Tensor cached(const std::string &name, const Tensor &fresh) {
    const CachePort &port = decoder_.survey.caches.at(name);
    Dim batch = run_.tokens.dim(0), length = run_.tokens.dim(1);
    Ints order = axis_range(0, fresh.rank());
    std::erase_if(order,
                  [&](int64_t i) { return i == port.position_axis || i == port.batch_axis; });
    Ints sizes = order.empty() ? Ints{1} : permute(port.sizes, order);
    order.insert(order.empty() ? order.end() : order.end() - 1, port.position_axis);
    if (port.batch_axis) order.insert(order.begin(), *port.batch_axis);
    Tensor rows = transpose(conform_to(fresh, port.shape(batch, length)), order);
    rows = reshape(rows, {batch, element_count(sizes) / sizes.back(), length, sizes.back()});
    Tensor all = step_.cached(name, astype(rows, DType::float32));
    all = reshape(all, permute(port.shape(batch, all.dim(2)), order));
    return astype(transpose(all, inverse_permutation(order)), fresh.dtype());
  }

  void expect_unread_pasts() {
    remove_dead_code(function_);
    for (const auto &[name, stand_in] : stand_ins_)
      if (!users_of(stand_in).empty())
        fail("input ", quote(name),
             ": expected a cache that is read only once the new keys are appended, got one that "
             "is read before");
  }

  const Decoder &decoder_;
  Graph function_;
  decoder::TransformerInputs step_;
  DecoderRun run_;
  std::map<std::string, Tensor> stand_ins_, outputs_;
  /// The model's own.
  std::vector<Node> nodes_;
};

/// A copy without the pasts' stand-ins, and without names, some of whose tensors are gone. The
/// variables come first, since a function takes the checks that precede any of them.
Graph tidied_step_graph(const Graph &graph) {
  std::vector<Node> nodes = body_of(graph).nodes();
  std::erase_if(
      nodes, [](const Node &node) { return node.is<ops::Input>() && node.result().rank() == 0; });
  std::ranges::stable_partition(nodes, [](const Node &node) { return node.is<ops::Variable>(); });
  Graph copy;
  TensorMap copies;
  for (const Node &node : nodes) replay(node, copy, copies);
  return copy;
}

} // namespace

Decoder::Decoder(const std::filesystem::path &file)
    : model(read_decoder_model(file)), inputs(decoder_inputs(model)),
      survey(survey_decoder(model, inputs)) {}

Graph Decoder::step_graph(const StepSettings &settings, DType cache_dtype) const {
  Graph graph;
  decoder::CacheVariables variables;
  auto start = [&](Graph function) {
    decoder::TransformerInputs step =
        decoder::step_inputs(function, settings, cache_dtype, variables);
    return StepFunction(*this, function, step);
  };
  start(graph).build_step(survey.takes_one_token);
  if (survey.takes_whole_prompts) start(graph.function(step::prompt_function)).build_prompt();
  remove_dead_code(graph);
  Graph tidied = tidied_step_graph(graph);
  decoder::add_settings(tidied, settings);
  return tidied;
}

} // namespace sartor::exported
