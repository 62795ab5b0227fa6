#include "sartor/analysis.h"

#include "arrays.h"
#include "program.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace sartor {
namespace {

// The GIL stays held, so that no other thread builds on the graph while it is read.

void bind_inspect(nb::module_ &module) {
  nb::class_<Violation>(module, "Violation")
      .def_ro("kind", &Violation::kind)
      .def_ro("node", &Violation::node)
      .def_ro("op", &Violation::op)
      .def_ro("rule", &Violation::rule)
      .def_ro("limit", &Violation::limit)
      .def_ro("actual", &Violation::actual)
      .def_ro("advice", &Violation::advice)
      .def("message", &Violation::str);
  nb::class_<InspectedNode>(module, "InspectedNode")
      .def_ro("node", &InspectedNode::node)
      .def_ro("op", &InspectedNode::op)
      .def_ro("sources", &InspectedNode::sources)
      .def_ro("results", &InspectedNode::results)
      .def_ro("multiply_adds", &InspectedNode::multiply_adds);
  nb::class_<InspectedKernel>(module, "InspectedKernel")
      .def_ro("kernel", &InspectedKernel::kernel)
      .def_ro("device", &InspectedKernel::device)
      .def_ro("reason", &InspectedKernel::reason)
      .def_ro("nodes", &InspectedKernel::nodes);
  nb::class_<InspectedTarget>(module, "InspectedTarget")
      .def_ro("name", &InspectedTarget::name)
      .def_ro("violations", &InspectedTarget::violations)
      .def_ro("regions", &InspectedTarget::regions);
  nb::class_<Inspection>(module, "Inspection")
      .def_ro("inputs", &Inspection::inputs)
      .def_ro("outputs", &Inspection::outputs)
      .def_ro("variables", &Inspection::variables)
      .def_ro("ops", &Inspection::ops)
      .def_ro("parameters", &Inspection::parameters)
      .def_ro("parameter_bytes", &Inspection::parameter_bytes)
      .def_ro("sizes", &Inspection::sizes)
      .def_ro("multiply_adds", &Inspection::multiply_adds)
      .def_ro("arena_bytes", &Inspection::arena_bytes)
      .def_ro("device", &Inspection::device)
      .def_ro("kernels", &Inspection::kernels)
      .def_ro("nodes", &Inspection::nodes)
      .def_ro("target", &Inspection::target)
      .def_ro("ir", &Inspection::ir);
  module.def("inspect",
             [](const Graph &graph, const CompileOptions &options, const std::string &function,
                const nb::list &inputs, const std::string &target, const std::string &stage) {
               return inspect(graph, {options, function, to_values(inputs), {target}, stage});
             });
}

void bind_compare(nb::module_ &module) {
  nb::class_<Finding>(module, "Finding")
      .def_ro("kind", &Finding::kind)
      .def_ro("node", &Finding::node)
      .def_ro("tensor", &Finding::tensor)
      .def_ro("detail", &Finding::detail)
      .def_ro("kernel", &Finding::kernel);
  nb::class_<CompareReport>(module, "CompareReport")
      .def_ro("tensors", &CompareReport::tensors)
      .def_ro("findings", &CompareReport::findings);
  module.def(
      "compare",
      [](const Graph &graph, const CompileOptions &options, const std::string &function,
         const nb::list &inputs, const std::optional<nb::list> &expected,
         std::optional<double> tolerance) {
        std::optional<NamedArrays> arrays;
        if (expected) arrays = to_arrays(*expected, "tensor");
        return compare(graph, to_values(inputs), {options, function, arrays, tolerance});
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
}

} // namespace

void bind_analysis(nb::module_ &module) {
  bind_inspect(module);
  bind_compare(module);
}

} // namespace sartor
