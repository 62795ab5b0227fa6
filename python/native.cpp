// The native half of the Python package. Ops come through one generic builder, so a new op needs no
// binding; the typed functions over it are generated from the op records.
#include "arrays.h"
#include "graph/rules.h"
#include "program.h"
#include "sartor/ranks.h"
#include "sartor/training.h"
#include "support/dtype/element.h"

#include <nanobind/nanobind.h>
#include <nanobind/operators.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace sartor {
namespace {

Operand to_operand(nb::handle value) {
  if (value.is_none()) return {};
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
  if (nb::isinstance<Dim>(value)) return nb::cast<Dim>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  return to_array(value);
}

/// Runs a hand-written builder, with the Python call site `site` as the source location.
template <typename Build>
auto at_site(const Graph &graph, const std::string &site, std::string_view name, Build build) {
  SourceLoc source_loc = SourceLoc::of_call(site, name);
  SourceLocScope scope(graph, source_loc);
  return in_context(source_loc, build);
}

Attribute to_attribute(nb::handle value, AttributeKind kind) {
  switch (kind) {
  case AttributeKind::flag: return nb::cast<bool>(value);
  case AttributeKind::integer: return nb::cast<int64_t>(value);
  case AttributeKind::real: return nb::cast<double>(value);
  case AttributeKind::text: return nb::cast<std::string>(value);
  case AttributeKind::integers: return nb::cast<Ints>(value);
  case AttributeKind::axes:
    if (int64_t axis = 0; nb::try_cast(value, axis)) return Axes(axis);
    return value.is_none() ? Axes() : Axes(nb::cast<Ints>(value));
  case AttributeKind::size: return nb::cast<Dim>(value);
  case AttributeKind::sizes:
    if (Dim size; !nb::isinstance<nb::sequence>(value) && nb::try_cast(value, size))
      return Shape{size};
    return nb::cast<Shape>(value);
  case AttributeKind::dtype: return to_dtype(value);
  case AttributeKind::reduce_kind: return parse_reduce_kind(nb::cast<std::string>(value));
  case AttributeKind::array: break;
  }
  return to_array(value).copy();
}

std::vector<Tensor> build_op(const std::string &name,
                             const std::vector<std::vector<nb::object>> &operands,
                             const std::vector<nb::object> &attributes,
                             const std::optional<Graph> &graph, const std::string &site) {
  auto found = std::ranges::find(all_ops(), name, &OpDef::name);
  if (found == all_ops().end() || (*found)->regions > 0 || (*found)->traits.internal ||
      operands.size() != (*found)->operands.size() ||
      attributes.size() != (*found)->attributes.size())
    fail("expected a public op and its arguments, got ", quote(name));
  BuilderCall call{**found, {}, {}, {}, graph, site};
  for (const std::vector<nb::object> &group : operands) {
    call.operands.emplace_back();
    for (const nb::object &operand : group) call.operands.back().push_back(to_operand(operand));
  }
  for (size_t i = 0; i < attributes.size(); ++i) {
    constexpr std::array kinds{"a bool",
                               "an int",
                               "a float",
                               "a str",
                               "a sequence of ints",
                               "an int, ints or None",
                               "a size",
                               "a sequence of sizes",
                               "an element type",
                               "an array"};
    const AttributeDef &def = call.def.attributes[i];
    try {
      call.attributes.push_back(to_attribute(attributes[i], def.kind));
    } catch (const std::exception &) {
      fail(site, " (", name, "): ", def.name, " must be ", kinds[static_cast<size_t>(def.kind)],
           def.kind == AttributeKind::dtype ? " of " + join(all_dtypes()) : "", ", got ",
           nb::repr(attributes[i]).c_str());
    }
  }
  return call_builder(call);
}

void bind_error(nb::module_ &module) {
  nb::exception<Error> type(module, "Error");
  type.attr("__doc__") = "An error in a model, an input or a call.";
  nb::register_exception_translator(
      [](const std::exception_ptr &thrown, void *python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error &error) {
          // Names from a model need not be valid UTF-8.
          std::string text = error.what();
          nb::object decoded =
              nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
          PyErr_SetObject(static_cast<PyObject *>(python_type), decoded.ptr());
        }
      },
      type.ptr());
}

void bind_dim(nb::module_ &module) {
  using D = const Dim &;
  nb::class_<Dim>(module, "Dim", "A symbolic size, such as `batch` or `(height + 1) / 2`.")
      .def(nb::init_implicit<int64_t>())
      .def(nb::init_implicit<std::string>())
      .def_prop_ro("constant",
                   [](D a) { return a.is_constant() ? std::optional(a.value()) : std::nullopt; })
      .def(
          "__add__", [](D a, D b) { return a + b; }, nb::is_operator())
      .def(
          "__radd__", [](D a, D b) { return b + a; }, nb::is_operator())
      .def(
          "__sub__", [](D a, D b) { return a - b; }, nb::is_operator())
      .def(
          "__rsub__", [](D a, D b) { return b - a; }, nb::is_operator())
      .def(
          "__mul__", [](D a, D b) { return a * b; }, nb::is_operator())
      .def(
          "__rmul__", [](D a, D b) { return b * a; }, nb::is_operator())
      .def(
          "__floordiv__", [](D a, D b) { return a / b; }, nb::is_operator())
      .def(
          "__mod__", [](D a, D b) { return a % b; }, nb::is_operator())
      .def(
          "__eq__", [](D a, D b) { return a == b; }, nb::is_operator(),
          nb::sig("def __eq__(self, other: object, /) -> bool"))
      // A Dim compares equal to the int or the name that it was made from, so it must hash the
      // same.
      .def("__hash__",
           [](D a) {
             return nb::hash(a.is_constant() ? nb::cast(a.value())
                                             : nb::cast(a.symbol().empty() ? a.str() : a.symbol()));
           })
      .def("__repr__", &Dim::str);
}

void bind_types(nb::module_ &module) {
  nb::enum_<Container>(module, "Container")
      .value("tensor", Container::tensor)
      .value("list", Container::list)
      .value("optional", Container::optional)
      .value("optional_list", Container::optional_list);
  nb::class_<TensorType>(module, "TensorType")
      .def_prop_ro("dtype", [](const TensorType &type) { return dtype_name(type.dtype); })
      .def_prop_ro("shape",
                   [](const TensorType &type) {
                     return type.is_ranked() ? std::optional(type.shape) : std::nullopt;
                   })
      .def_ro("container", &TensorType::container)
      .def("__repr__", &TensorType::str);
  nb::class_<Port>(module, "Port").def_ro("name", &Port::name).def_ro("type", &Port::type);
  nb::class_<PortDetails>(module, "PortDetails")
      .def(nb::init<std::string, std::vector<std::string>, Ints>())
      .def_ro("image", &PortDetails::image)
      .def_ro("labels", &PortDetails::labels)
      .def_ro("usual_shape", &PortDetails::usual_shape);
  nb::class_<Tensor>(module, "Tensor")
      .def("type", &Tensor::type, nb::rv_policy::copy)
      .def("graph", &Tensor::graph);
}

/// A custom operator's attributes need not be UTF-8, so they are passed as byte values.
using BytesOperators =
    std::map<std::string, std::function<std::vector<Tensor>(const std::vector<Tensor> &,
                                                            const std::vector<uint8_t> &)>>;

CustomOperators from_python(const BytesOperators &given) {
  CustomOperators custom;
  for (const auto &[name, build] : given)
    custom[name] = [build](const std::vector<Tensor> &inputs, const std::string &attributes) {
      return build(inputs, {attributes.begin(), attributes.end()});
    };
  return custom;
}

void bind_graph(nb::module_ &module) {
  using Name = const std::string &;
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def(
          "input",
          [](Graph &graph, Name name, const std::optional<Shape> &shape, Name dtype,
             Container container) {
            return graph.typed_input(name, {parse_dtype(dtype), shape.value_or(Shape{}), container,
                                            shape ? RankKind::known : RankKind::unknown});
          },
          nb::arg(), nb::arg().none(), nb::arg(), nb::arg())
      .def("default_input",
           [](Graph &graph, Name name, nb::handle value, const Shape &shape) {
             return graph.default_input(name, to_array(value), shape);
           })
      .def("constant",
           [](Graph &graph, nb::handle value) { return graph.constant(to_array(value)); })
      .def("load_constant", &Graph::load_constant)
      .def("variable", [](Graph &graph, Name name,
                          nb::handle value) { return graph.variable(name, to_array(value)); })
      .def("state_variable",
           [](Graph &graph, Name name, nb::handle value) {
             return graph.state_variable(name, to_array(value));
           })
      .def("assign",
           [](Graph &graph, const Tensor &variable, nb::handle value, Name site) {
             at_site(graph, site, "assign", [&] { graph.assign(variable, to_operand(value)); });
           })
      .def("empty_list",
           [](Graph &graph, Name dtype) { return graph.empty_list(parse_dtype(dtype)); })
      .def("empty_optional",
           [](Graph &graph, Name dtype, bool of_list) {
             return graph.empty_optional(parse_dtype(dtype), of_list);
           })
      .def("make_variable", &Graph::make_variable)
      .def("random_variable", &Graph::random_variable)
      .def("variables", &Graph::variables)
      .def("weights", &Graph::weights)
      .def("function", &Graph::function)
      .def("functions", &Graph::functions)
      .def("describe", &Graph::describe)
      .def("details", &Graph::details)
      .def("output", &Graph::output)
      .def("tensor", &Graph::tensor)
      .def("inputs", &Graph::inputs)
      .def("default_inputs", &Graph::default_inputs)
      .def("outputs", &Graph::outputs)
      .def("text", &Graph::str);
  module.def("build", build_op, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
  module.def("bind_sizes", [](const Tensor &values, bool may_be_negative, Name site) {
    return at_site(values.graph(), site, "bind_sizes",
                   [&] { return bind_sizes(values, may_be_negative); });
  });
}

void bind_loading(nb::module_ &module) {
  module.def(
      "load_path",
      [](const std::filesystem::path &path, const BytesOperators &custom, bool round_float16) {
        return load(path, from_python(custom), {round_float16});
      },
      nb::call_guard<nb::gil_scoped_release>());
  module.def("load_bytes",
             [](const nb::bytes &bytes, const BytesOperators &custom, bool round_float16) {
               return load({static_cast<const std::byte *>(bytes.data()), bytes.size()},
                           from_python(custom), {round_float16});
             });
}

void bind_control_flow(nb::module_ &module) {
  using Tensors = const std::vector<Tensor> &;
  using Site = const std::string &;
  module.def("cond",
             [](const Tensor &predicate, const BranchBody &when_true, const BranchBody &when_false,
                Site site) { return build_cond(predicate, when_true, when_false, {site}); });
  module.def("while_loop",
             [](const LoopCondition &condition, const LoopBody &body, Tensors initial, Site site) {
               return build_while_loop(condition, body, initial, {site});
             });
  module.def("for_loop", [](nb::handle lower, nb::handle upper, const CountedBody &body,
                            Tensors initial, Site site) {
    if (initial.empty()) fail(site, " (for_loop): expected at least one carried tensor, got none");
    Operand first = to_operand(lower);
    return build_for_loop(graph_of(initial[0]), first, to_operand(upper), body, initial, {site});
  });
}

/// The optimiser takes its options as further arguments, in the order of their struct.
template <typename Options, typename... Fields>
void bind_optimizer(nb::module_ &module, const char *name,
                    void (*optimizer)(Graph &, const std::vector<Tensor> &,
                                      const std::vector<Tensor> &, const Operand &,
                                      const Options &)) {
  using Tensors = const std::vector<Tensor> &;
  module.def(name, [=](Graph &graph, Tensors variables, Tensors gradients, nb::handle rate,
                       const std::string &site, Fields... fields) {
    at_site(graph, site, name,
            [&] { optimizer(graph, variables, gradients, to_operand(rate), {fields...}); });
  });
}

void bind_training(nb::module_ &module) {
  bind_optimizer<SgdOptions, double, double, bool>(module, "sgd", sgd);
  bind_optimizer<AdamOptions, double, double, double, double>(module, "adam", adam);
  bind_optimizer<AdamwOptions, double, double, double, double>(module, "adamw", adamw);
  module.def("save_checkpoint", save_checkpoint, nb::call_guard<nb::gil_scoped_release>());
  module.def("load_checkpoint", load_checkpoint, nb::call_guard<nb::gil_scoped_release>());
  module.def("mpi_rank", mpi_rank);
  module.def("mpi_size", mpi_size);
}

} // namespace
} // namespace sartor

NB_MODULE(_native, module) {
  module.attr("version") = SARTOR_VERSION;
  sartor::bind_error(module);
  module.def("from_dlpack", sartor::from_dlpack);
  sartor::bind_dim(module);
  sartor::bind_types(module);
  sartor::bind_graph(module);
  sartor::bind_loading(module);
  sartor::bind_control_flow(module);
  sartor::bind_program(module);
  sartor::bind_targets(module);
  sartor::bind_analysis(module);
  sartor::bind_language_model(module);
  sartor::bind_training(module);
  sartor::bind_torch(module);
}
