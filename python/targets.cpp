#include "arrays.h"
#include "compiler/reports.h"
#include "program.h"
#include "sartor/delegate.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace sartor {
namespace {

/// The Python side owns the delegate function, so that C++ holds no reference at interpreter
/// shutdown. The function gets copies of the inputs, which it may keep.
std::vector<Array> call_python_delegate(const std::string &name, const RegionCall &call) {
  nb::gil_scoped_acquire acquire;
  nb::list inputs;
  for (const Array &input : call.inputs) inputs.append(to_numpy(input.copy()));
  nb::object run = nb::module_::import_("sartor._targets").attr("run_delegate");
  nb::object results =
      run(name, call.name, nb::bytes(call.module.data(), call.module.size()), inputs);
  std::vector<Array> outputs;
  for (nb::handle result : results) outputs.push_back(to_array(result).copy());
  return outputs;
}

} // namespace

void bind_targets(nb::module_ &module) {
  using Options = const ExportOptions &;
  module.def("check_graph", [](const Graph &graph, Options options) {
    return json_of(check_graph(graph, options));
  });
  module.def("check_file", [](const std::filesystem::path &path, Options options) {
    return json_of(check_graph(path, options));
  });
  nb::class_<Partition>(module, "Partition")
      .def("graph", [](const Partition &partition) { return partition.graph; })
      .def("json", &Partition::json)
      .def("save", &Partition::save)
      .def("module", [](const Partition &partition, size_t index) {
        const Array &file = partition.regions.at(index).module;
        return nb::bytes(file.bytes(), file.size());
      });
  module.def("partition_graph", partition_graph);
  module.def("register_delegate", [](const std::string &name, bool is_present) {
    register_delegate(name,
                      is_present ? Delegate(std::bind_front(call_python_delegate, name)) : nullptr);
  });
}

} // namespace sartor
