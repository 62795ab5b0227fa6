#include "program.h"

#include "arrays.h"
#include "base/message.h"
#include "runtime/engine.h"
#include "sartor/compile.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace sartor {
namespace {

using Objects = std::vector<std::pair<std::string, nb::object>>;

PortValue to_value(nb::handle value) {
  if (value.is_none()) return {};
  if (!nb::isinstance<nb::list>(value)) return to_array(value);
  std::vector<Array> arrays;
  for (nb::handle element : value) arrays.push_back(to_array(element));
  return arrays;
}

nb::object to_object(const PortValue &value) {
  if (const auto *array = std::get_if<Array>(&value)) return to_numpy(*array);
  const auto *arrays = std::get_if<std::vector<Array>>(&value);
  if (!arrays) return nb::none();
  nb::list objects;
  for (const Array &array : *arrays) objects.append(to_numpy(array));
  return objects;
}

/// nanobind's casters refuse None inside a pair, so the list is taken apart here.
NamedValues to_values(const nb::list &pairs) {
  NamedValues values;
  for (nb::handle pair : pairs)
    values.emplace_back(nb::cast<std::string>(pair[0]), to_value(pair[1]));
  return values;
}

Objects run(const Program &program, const nb::list &given, std::string_view function) {
  NamedValues inputs = to_values(given);
  NamedValues outputs;
  {
    nb::gil_scoped_release release;
    outputs = program.run_values(inputs, function);
  }
  Objects results;
  for (const auto &[name, value] : outputs) results.emplace_back(name, to_object(value));
  return results;
}

/// The GIL stays held, so that no other thread builds on the graph while it is read.
Program compile_graph(const Graph &graph, int threads, const std::string &device,
                      const Bindings &dims, const nb::list &constants, int optimize,
                      const std::string &cpu, bool winograd) {
  NamedArrays arrays;
  for (const auto &[name, value] : to_values(constants)) {
    const auto *array = std::get_if<Array>(&value);
    if (!array) fail("constant ", quote(name), ": expected an array, got a list or None");
    arrays.set(name, *array);
  }
  return compile(graph, {threads, device, dims, arrays, optimize, cpu, winograd});
}

void check_signals() {
  nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

} // namespace

void bind_program(nb::module_ &module) {
  nb::class_<Program>(module, "Program")
      .def("run", run)
      .def("functions", &Program::functions)
      .def("inputs", &Program::inputs, nb::rv_policy::copy)
      .def("default_inputs", &Program::default_inputs, nb::rv_policy::copy)
      .def("outputs", &Program::outputs, nb::rv_policy::copy)
      .def("threads", &Program::threads)
      .def("variables",
           [](const Program &program) {
             Objects variables;
             for (const auto &[name, array] : program.variables())
               variables.emplace_back(name, to_numpy(array));
             return variables;
           })
      .def("set_variable",
           [](Program &program, const std::string &name, nb::handle value) {
             Array array = to_array(value);
             nb::gil_scoped_release release; // A run that holds the variables may need the GIL.
             program.set_variable(name, array);
           })
      .def("clone", &Program::clone);
  module.def("compile", compile_graph);
  set_interrupt_check(check_signals);
}

} // namespace sartor
