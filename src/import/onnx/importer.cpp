// A model's main graph: its inputs, initializers and outputs.
#include "import/onnx/importer.h"

#include "import/common/random.h"
#include "import/onnx/rules.h"
#include "import/onnx/tidy.h"

namespace sartor::onnx {
namespace {

using Tensors = std::vector<Tensor>;

/// Before this IR version every initializer had to be listed as an input, without being meant as
/// one.
constexpr int64_t first_ir_with_defaults = 4;

class Importer {
public:
  Importer(Model &model, const Graph &graph, KnownValues &known)
      : import_{model, graph, known, {}, model.unsupported}, scope_(import_, model.proto.opsets),
        source_(model.proto.graph) {
    for (const TensorProto &tensor : source_.initializers)
      initializers_.emplace(tensor.name, &tensor);
    for (const SparseTensorProto &tensor : source_.sparse_initializers)
      sparse_names_.insert(tensor.values.name);
  }

  /// Adds an input for each of `run_time_inputs`, followed by the random counter if there is one.
  Tensors add_inputs() {
    Tensors tensors;
    for (const ValueInfoProto *input : run_time_inputs())
      attempt(
          {"input", input->name}, [&] { tensors.push_back(add_input(*input)); },
          [&] { tensors.emplace_back(); });
    if (import_.model.has_random_ops) tensors.push_back(add_random_counter(import_.graph));
    return tensors;
  }

  /// Returns a tensor for each of `distinct_outputs`, or throws one error that lists all problems.
  Tensors read(const Tensors &inputs) {
    if (import_.model.has_random_ops) import_.counter = inputs.back();
    for (size_t i = 0; const ValueInfoProto *input : run_time_inputs())
      define("input", input->name, [&] { return with_known_rank(inputs[i++], input->name); });
    for (const TensorProto &tensor : source_.initializers)
      if (!scope_.defines(tensor.name)) add_initializer(tensor);
    for (const SparseTensorProto &tensor : source_.sparse_initializers)
      define("initializer", tensor.values.name,
             [&] { return constant(import_.graph, import_.model.read(tensor)); });
    for (const NodeProto &node : source_.nodes)
      attempt(
          {}, [&] { scope_.add_node(node); },
          [&] {
            for (const std::string &name : node.outputs) scope_.abandon(name);
          });
    Tensors outputs;
    for (const ValueInfoProto *output : distinct_outputs())
      attempt({"output", output->name}, [&] { outputs.push_back(checked_output(*output)); }, [] {});
    report();
    return outputs;
  }

  /// `read` for a variant. If the model is ill-typed after a guessed value, the guess may be the
  /// cause. So the variant runs as far as it can, checks its guesses, and only then fails.
  Tensors read_variant(const Tensors &inputs) {
    try {
      return read(inputs);
    } catch (const Error &error) {
      if (import_.known.guard_builder().answers().guesses.empty()) throw;
      SourceLocScope source_loc(import_.graph, {"the model"});
      failure(import_.graph, error.what());
      Tensors placeholders;
      for (const TensorType &type : output_types())
        placeholders.push_back(constant(import_.graph, Array::zeros(type.dtype, {})));
      return placeholders;
    }
  }

  /// Adds a `deferred` op in place of the model, until a run supplies the values that `read` needs.
  Tensors defer(const Tensors &inputs) const { return deferred(inputs, join(output_types(), " ")); }

  void add_outputs(const Tensors &tensors) {
    for (size_t i = 0; const ValueInfoProto *output : distinct_outputs())
      import_.graph.output(output->name, tensors[i++]);
    for (const auto &[name, labels] : import_.model.labels.of_outputs)
      import_.graph.describe(name, {.labels = labels});
  }

  std::vector<std::pair<std::string, Tensor>> named_outputs(const Tensors &tensors) const {
    std::vector<std::pair<std::string, Tensor>> outputs;
    for (const ValueInfoProto *output : distinct_outputs())
      outputs.emplace_back(output->name, tensors[outputs.size()]);
    return outputs;
  }

private:
  std::vector<TensorType> output_types() const {
    std::vector<TensorType> types;
    for (const ValueInfoProto *output : distinct_outputs()) {
      const TypeProto &type = output->type;
      types.push_back({type.data_type ? element_type(type.data_type) : DType::float32,
                       {},
                       type.container.value_or(Container::tensor),
                       RankKind::unknown});
    }
    return types;
  }

  std::vector<const ValueInfoProto *> run_time_inputs() const {
    bool has_defaults = import_.model.proto.ir_version >= first_ir_with_defaults;
    std::vector<const ValueInfoProto *> inputs;
    for (const ValueInfoProto &input : source_.inputs)
      if ((has_defaults || !initializers_.contains(input.name)) &&
          !sparse_names_.contains(input.name))
        inputs.push_back(&input);
    return inputs;
  }

  std::vector<const ValueInfoProto *> distinct_outputs() const {
    std::set<std::string_view> seen;
    std::vector<const ValueInfoProto *> outputs;
    for (const ValueInfoProto &output : source_.outputs)
      if (seen.insert(output.name).second) outputs.push_back(&output);
    return outputs;
  }

  /// Runs `action`. If it fails, records the error, runs `recover`, and continues.
  template <typename Action, typename Recover>
  void attempt(const SourceLoc &what, Action action, Recover recover) {
    SourceLocScope source_loc(import_.graph, what);
    size_t known_problems = import_.problems.size();
    try {
      return action();
    } catch (const Error &error) {
      import_.problems.emplace_back(error.what());
    } catch (const NeedsInputs &need) {
      if (!need_) need_ = need;
    } catch (const Skipped &) { // NOLINT(bugprone-empty-catch): its cause is noted.
    }
    if (!what.empty() && import_.problems.size() > known_problems)
      import_.problems.back().insert(0, message(what, ": "));
    recover();
  }

  template <typename Make>
  void define(std::string_view kind, const std::string &name, Make make) {
    attempt(
        {std::string(kind), name}, [&] { scope_.define(name, make()); },
        [&] { scope_.abandon(name); });
  }

  /// An unused initializer may be damaged, or lie in a missing file.
  void add_initializer(const TensorProto &tensor) {
    define("initializer", tensor.name, [&] {
      try {
        return constant(import_.graph, import_.model.tensors.read(tensor));
      } catch (const Error &) {
        if (!used_names_) used_names_ = names_read_in(source_);
        if (used_names_->contains(tensor.name)) throw;
        throw Skipped();
      }
    });
  }

  Tensor add_input(const ValueInfoProto &input) {
    auto initializer = initializers_.find(input.name);
    if (initializer == initializers_.end())
      return import_.graph.typed_input(input.name, declared_type(input.type, input.name));
    // A default input gets its own symbols, so that the default's sizes do not constrain other
    // inputs.
    Array value = import_.model.tensors.read(*initializer->second);
    Shape shape = to_shape(value.shape());
    const auto &declared = input.type.shape;
    for (size_t i = 0; declared && i < std::min(declared->size(), shape.size()); ++i)
      if ((*declared)[i].value < 0) shape[i] = axis_symbol(input.name, i);
    Tensor tensor = default_input(import_.graph, input.name, shape, value, "");
    name_tensor(input.name, tensor);
    return tensor;
  }

  /// A list may still hold several ranks where a variant is built.
  Tensor with_known_rank(const Tensor &input, const std::string &name) const {
    if (!input) throw Skipped();
    if (!input.type().is_ranked() && !import_.known.has_inputs())
      throw NeedsInputs(message("the rank of the input ", quote(name)));
    return input;
  }

  Tensor checked_output(const ValueInfoProto &output) const {
    Tensor tensor = scope_.value(output.name);
    if (output.name.empty()) fail("expected a name, got an empty one");
    if (output.type.data_type != 0 && element_type(output.type.data_type) != tensor.dtype())
      fail("expected ", element_type(output.type.data_type), " as declared, got ", tensor.type());
    return tensor;
  }

  void report() const {
    std::set<std::string> seen;
    std::vector<std::string> problems;
    for (const std::string &problem : import_.problems)
      if (seen.insert(problem).second) problems.push_back(problem);
    if (problems.size() == 1) fail(problems[0]);
    if (!problems.empty()) fail(problems.size(), " problems:\n  ", join(problems, "\n  "));
    if (need_) throw NeedsInputs(*need_);
  }

  Import import_;
  Scope scope_;
  const GraphProto &source_;
  std::map<std::string, const TensorProto *> initializers_;
  std::set<std::string> sparse_names_;
  std::optional<std::unordered_set<std::string>> used_names_;
  std::optional<NeedsInputs> need_;
};

Graph deferred_model(const std::shared_ptr<Model> &model) {
  GuardBuilder none;
  KnownValues known(none);
  model->tensors.open_external_files(model->proto);
  Graph graph;
  Importer importer(*model, graph, known);
  importer.add_outputs(importer.defer(importer.add_inputs()));
  expansion_of(graph) = [model](const Tensors &inputs, KnownValues &values) {
    std::scoped_lock lock(model->mutex);
    return Importer(*model, graph_of(inputs[0]), values).read_variant(inputs);
  };
  return graph;
}

bool has_relaxable_inputs(const Graph &graph) {
  std::set<std::string> symbols;
  for (const Port &port : joined(graph.inputs(), graph.default_inputs())) {
    if (!port.type.is_tensor() || !port.type.is_ranked()) continue;
    if (port.type.shape.empty()) return true;
    for (const Dim &size : port.type.shape)
      if (!size.is_constant() && !symbols.insert(size.symbol()).second) return true;
  }
  return false;
}

/// Gives each axis of the inputs its own symbol. Returns whether any axes shared one.
bool separate_shared_names(GraphProto &graph) {
  std::set<std::string> names;
  bool any_shared = false;
  for (ValueInfoProto &input : graph.inputs)
    if (input.type.shape)
      for (TypeProto::Axis &axis : *input.type.shape)
        if (!axis.name.empty() && !names.insert(axis.name).second) {
          axis.name.clear();
          any_shared = true;
        }
  return any_shared;
}

Graph import_graph(const std::shared_ptr<Model> &model) {
  GuardBuilder none;
  KnownValues known(none);
  Graph graph;
  RelaxableModel source{.deferred = [model] {
    std::scoped_lock lock(model->mutex);
    return deferred_model(model);
  }};
  try {
    Importer importer(*model, graph, known);
    importer.add_outputs(importer.read(importer.add_inputs()));
    source.strict_nodes = none.answers().strict_nodes;
  } catch (const NeedsInputs &) {
    graph = deferred_model(model);
  }
  if (MappedFileScope *scope = MappedFileScope::current()) source.files = scope->files();
  source.has_relaxable_inputs = has_relaxable_inputs(graph);
  if (source.has_relaxable_inputs || !source.strict_nodes.empty()) source_of(graph) = source;
  return graph;
}

} // namespace

Graph import_model(const SharedBytes &bytes, const std::filesystem::path &path) {
  auto model = std::make_shared<Model>(bytes, path);
  try {
    return import_graph(model);
  } catch (const Error &) {
    // The model may work only where axes that share a name differ.
    if (!model->unsupported.empty() || !separate_shared_names(model->proto.graph)) throw;
    return import_graph(model);
  }
}

InlineModel::InlineModel(const SharedBytes &bytes, const std::filesystem::path &path)
    : model_(std::make_shared<Model>(bytes, path)) {
  GraphProto &graph = model_->proto.graph;
  std::set<std::string_view> stored;
  for (const TensorProto &tensor : graph.initializers) stored.insert(tensor.name);
  for (const SparseTensorProto &tensor : graph.sparse_initializers)
    stored.insert(tensor.values.name);
  std::erase_if(graph.inputs,
                [&](const ValueInfoProto &input) { return stored.contains(input.name); });
}

std::vector<Port> InlineModel::inputs() const {
  std::vector<Port> ports;
  for (const ValueInfoProto &input : model_->proto.graph.inputs)
    ports.push_back({input.name, in_context(message("input ", quote(input.name)), [&] {
                       return declared_type(input.type, input.name);
                     })});
  return ports;
}

void InlineModel::drop_attribute(std::string_view op_type, std::string_view name) {
  for (NodeProto &node : model_->proto.graph.nodes)
    if (node.op_type == op_type)
      std::erase_if(node.attributes, [&](const AttributeProto &own) { return own.name == name; });
}

std::vector<std::pair<std::string, Tensor>> InlineModel::build(Graph function,
                                                               Tensors inputs) const {
  GuardBuilder none;
  KnownValues known(none);
  if (model_->has_random_ops) inputs.push_back(add_random_counter(function));
  try {
    Importer importer(*model_, function, known);
    return importer.named_outputs(importer.read(inputs));
  } catch (const NeedsInputs &need) {
    fail("expected a graph with fixed ranks and axes, got one that depends on ", need.what());
  }
}

} // namespace sartor::onnx
