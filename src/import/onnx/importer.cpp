// A model's main graph: its inputs, initializers and outputs.
#include "import/onnx/importer.h"

#include "import/common/random.h"
#include "import/onnx/rules.h"

#include <mutex>

namespace sartor::onnx {
namespace {

using Tensors = std::vector<Tensor>;

/// Before this version, every initializer had to be listed as an input, and none was meant as one.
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

  /// One for each of `run_time_inputs`, and then the counter if there is one.
  Tensors add_inputs() {
    Tensors tensors;
    for (const ValueInfoProto *input : run_time_inputs())
      attempt(
          message("input ", quote(input->name)), [&] { tensors.push_back(add_input(*input)); },
          [&] { tensors.emplace_back(); });
    if (import_.model.has_random_ops) tensors.push_back(add_random_counter(import_.graph));
    return tensors;
  }

  /// Gives one tensor for each of `distinct_outputs`, or one error for all that stands in the way.
  Tensors read(const Tensors &inputs) {
    if (import_.model.has_random_ops) import_.counter = inputs.back();
    for (size_t i = 0; const ValueInfoProto *input : run_time_inputs())
      define("input", input->name, [&] { return with_known_rank(inputs[i++], input->name); });
    for (const TensorProto &tensor : source_.initializers)
      if (initializers_.at(tensor.name) != &tensor || !scope_.defines(tensor.name))
        define("initializer", tensor.name,
               [&] { return constant(import_.graph, import_.model.tensors.read(tensor)); });
    for (const SparseTensorProto &tensor : source_.sparse_initializers)
      define("initializer", tensor.values.name,
             [&] { return constant(import_.graph, import_.model.read(tensor)); });
    for (const NodeProto &node : source_.nodes)
      attempt(
          "", [&] { scope_.add_node(node); },
          [&] {
            for (const std::string &name : node.outputs) scope_.abandon(name);
          });
    Tensors outputs;
    for (const ValueInfoProto *output : distinct_outputs())
      attempt(
          message("output ", quote(output->name)),
          [&] { outputs.push_back(checked_output(*output)); }, [] {});
    report();
    return outputs;
  }

  /// Stands for the model until a run says what `read` needs.
  Tensors defer(const Tensors &inputs) const {
    std::vector<TensorType> types;
    for (const ValueInfoProto *output : distinct_outputs()) {
      const TypeProto &type = output->type;
      types.push_back({type.data_type ? element_type(type.data_type) : DType::float32,
                       {},
                       type.container.value_or(Container::tensor),
                       RankKind::unknown});
    }
    return deferred(inputs, join(types, " "));
  }

  void add_outputs(const Tensors &tensors) {
    for (size_t i = 0; const ValueInfoProto *output : distinct_outputs())
      import_.graph.output(output->name, tensors[i++]);
  }

private:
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

  /// Notes why `action` failed, if it does, runs `recover`, and goes on.
  template <typename Action, typename Recover>
  void attempt(const std::string &what, Action action, Recover recover) {
    OriginScope origin(import_.graph, what);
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
      import_.problems.back().insert(0, what + ": ");
    recover();
  }

  template <typename Make>
  void define(std::string_view kind, const std::string &name, Make make) {
    attempt(
        message(kind, " ", quote(name)), [&] { scope_.define(name, make()); },
        [&] { scope_.abandon(name); });
  }

  Tensor add_input(const ValueInfoProto &input) {
    auto initializer = initializers_.find(input.name);
    if (initializer == initializers_.end())
      return import_.graph.typed_input(input.name, declared_type(input.type, input.name));
    // Its symbols are its own, so that the default's sizes do not bind those of other inputs.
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
  std::optional<NeedsInputs> need_;
};

Graph deferred_model(const std::shared_ptr<Model> &model, KnownValues &known) {
  model->tensors.open_external_files(model->proto);
  Graph graph;
  Importer importer(*model, graph, known);
  importer.add_outputs(importer.defer(importer.add_inputs()));
  expansion_of(graph) = [model, mutex = std::make_shared<std::mutex>()](const Tensors &inputs,
                                                                        KnownValues &values) {
    std::scoped_lock lock(*mutex);
    return Importer(*model, graph_of(inputs[0]), values).read(inputs);
  };
  return graph;
}

} // namespace

Graph import_model(const SharedBytes &bytes, const std::filesystem::path &path) {
  auto model = std::make_shared<Model>(bytes, path);
  Assumptions none;
  KnownValues known(none);
  Graph graph;
  try {
    Importer importer(*model, graph, known);
    importer.add_outputs(importer.read(importer.add_inputs()));
    return graph;
  } catch (const NeedsInputs &) {
    return deferred_model(model, known);
  }
}

} // namespace sartor::onnx
