// The native half of the Python package. Ops come through one generic builder, so a new op needs no
// binding; the typed functions over it are generated from the op records.
#include "arrays.h"
#include "base/element.h"
#include "compiler/pipeline.h"
#include "graph/rules.h"

#include <nanobind/nanobind.h>
#include <nanobind/operators.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace sartor {
namespace {

using InputArrays = std::vector<std::pair<std::string, nb::object>>;

NamedArrays to_arrays(const InputArrays &arrays) {
  NamedArrays named;
  for (const auto &[name, array] : arrays) named.set(name, to_array(array));
  return named;
}

Operand to_operand(nb::handle value) {
  if (value.is_none()) return {};
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
  if (nb::isinstance<Dim>(value)) return nb::cast<Dim>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  return to_array(value);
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
  case AttributeKind::dtype:
    return parse_dtype(
        nb::cast<std::string>(nb::module_::import_("numpy").attr("dtype")(value).attr("name")));
  case AttributeKind::array: break;
  }
  return to_array(value).copy();
}

std::vector<Tensor> build_op(const std::string &name,
                             const std::vector<std::vector<nb::object>> &operands,
                             const std::vector<nb::object> &attributes, const std::string &site) {
  auto found = std::ranges::find(all_ops(), name, &OpDef::name);
  if (found == all_ops().end() || (*found)->regions > 0 || (*found)->traits.internal ||
      operands.size() != (*found)->operands.size() ||
      attributes.size() != (*found)->attributes.size())
    fail("expected a public op and its arguments, got ", quote(name));
  BuilderCall call{**found, {}, {}, {}, {}, site};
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
  type.attr("__doc__") = "A fault in a model, an input or a call.";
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
      // It equals the int or the name that it was made from, and so hashes as they do.
      .def("__hash__",
           [](D a) {
             return nb::hash(a.is_constant() ? nb::cast(a.value())
                                             : nb::cast(a.symbol().empty() ? a.str() : a.symbol()));
           })
      .def("__repr__", &Dim::str);
}

void bind_graph(nb::module_ &module) {
  nb::class_<TensorType>(module, "TensorType")
      .def_prop_ro("dtype", [](const TensorType &type) { return dtype_name(type.dtype); })
      .def_prop_ro("shape", [](const TensorType &type) { return type.shape; })
      .def("__repr__", &TensorType::str);
  nb::class_<Port>(module, "Port").def_ro("name", &Port::name).def_ro("type", &Port::type);
  nb::class_<Tensor>(module, "Tensor").def("type", &Tensor::type, nb::rv_policy::copy);
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def("input",
           [](Graph &graph, const std::string &name, const Shape &shape, const std::string &dtype) {
             return graph.input(name, shape, parse_dtype(dtype));
           })
      .def("constant",
           [](Graph &graph, nb::handle value) { return graph.constant(to_array(value)); })
      .def("load_constant", &Graph::load_constant)
      .def("output", &Graph::output)
      .def("tensor", &Graph::tensor)
      .def("inputs", &Graph::inputs)
      .def("outputs", &Graph::outputs)
      .def("text", &Graph::str);
  module.def("build", build_op);
  module.def("while_loop", build_while_loop);
  module.def(
      "load_path", [](const std::filesystem::path &path) { return load(path); },
      nb::call_guard<nb::gil_scoped_release>());
  module.def("load_bytes", [](const nb::bytes &bytes) {
    return load({static_cast<const std::byte *>(bytes.data()), bytes.size()});
  });
}

void bind_program(nb::module_ &module) {
  nb::class_<Program>(module, "Program")
      .def("run",
           [](const Program &program, const InputArrays &arrays) {
             NamedArrays inputs = to_arrays(arrays);
             NamedArrays outputs;
             {
               nb::gil_scoped_release release;
               outputs = program.run(inputs);
             }
             std::vector<std::pair<std::string, nb::object>> results;
             for (const auto &[name, array] : outputs) results.emplace_back(name, to_numpy(array));
             return results;
           })
      .def("inputs", &Program::inputs, nb::rv_policy::copy)
      .def("outputs", &Program::outputs, nb::rv_policy::copy)
      .def("threads", &Program::threads);
  // The GIL stays held, so that no other thread builds on the graph while it is read.
  module.def("compile",
             [](const Graph &graph, int threads, const std::string &device, const Bindings &dims,
                const InputArrays &constants, int optimize, const std::string &cpu) {
               return compile(graph, {threads, device, dims, to_arrays(constants), optimize, cpu});
             });
}

} // namespace
} // namespace sartor

NB_MODULE(_native, module) {
  module.attr("version") = SARTOR_VERSION;
  sartor::bind_error(module);
  sartor::bind_dim(module);
  sartor::bind_graph(module);
  sartor::bind_program(module);
}
