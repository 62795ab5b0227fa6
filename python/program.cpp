#include "program.h"

#include "arrays.h"
#include "runtime/exec/engine.h"
#include "runtime/package/programs.h"
#include "runtime/state/program_state.h"
#include "sartor/command_line.h"
#include "sartor/compile.h"
#include "sartor/export.h"
#include "sartor/quantize.h"
#include "sartor/state.h"
#include "support/message.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace sartor {
namespace {

using Objects = std::vector<std::pair<std::string, nb::object>>;

nb::object to_object(PortValue value) {
  if (auto *array = std::get_if<Array>(&value)) return to_numpy(std::move(*array));
  const auto *arrays = std::get_if<std::vector<Array>>(&value);
  if (!arrays) return nb::none();
  nb::list objects;
  for (const Array &array : *arrays) objects.append(to_numpy(array));
  return objects;
}

nb::dict run_values(const Program &program, const NamedValues &inputs, std::string_view function) {
  NamedValues outputs;
  {
    nb::gil_scoped_release release;
    outputs = program.run_values(inputs, function);
  }
  nb::dict results;
  for (auto &[name, value] : outputs)
    results[nb::str(name.data(), name.size())] = to_object(std::move(value));
  return results;
}

nb::dict run(const Program &program, const nb::list &given, std::string_view function) {
  return run_values(program, to_values(given), function);
}

/// Runs on a dict of plain arrays. For other inputs it runs nothing, and Python converts them.
std::optional<nb::dict> run_plain(const Program &program, nb::handle given,
                                  std::string_view function) {
  if (!PyDict_CheckExact(given.ptr())) return std::nullopt;
  // The copy keeps the arrays alive, whatever another thread does to the caller's dict.
  auto held = nb::steal<nb::dict>(PyDict_Copy(given.ptr()));
  if (!held.is_valid()) throw nb::python_error();
  NamedValues inputs;
  inputs.reserve(held.size());
  for (auto [key, value] : held) {
    std::string_view name;
    std::optional<Array> array = plain_array(value);
    if (!array || !PyUnicode_CheckExact(key.ptr()) || !nb::try_cast(key, name)) return std::nullopt;
    inputs.emplace_back(name, std::move(*array));
  }
  return run_values(program, inputs, function);
}

// To compile or export, the GIL stays held, so that no other thread builds on the graph while it is
// read.

CompileOptions compile_options(int threads, const std::string &device, const Bindings &dims,
                               const nb::list &constants, int optimize,
                               const std::vector<std::string> &cpus, bool winograd, bool cache,
                               const std::optional<std::filesystem::path> &cache_folder,
                               const std::string &delegate, bool quantize_activations,
                               const std::string &gpu, bool cpu_fallback,
                               const std::string &precision) {
  return {threads,  device,
          dims,     to_arrays(constants, "constant"),
          optimize, "native",
          winograd, cpus,
          cache,    cache_folder.value_or(""),
          delegate, quantize_activations,
          gpu,      cpu_fallback,
          precision};
}

ExportOptions export_options(const Bindings &dims, const nb::list &constants,
                             const nb::list &variables, const std::string &function,
                             const nb::list &inputs, const TargetOptions &target) {
  return {dims,
          to_arrays(constants, "constant"),
          to_arrays(variables, "variable"),
          function,
          to_values(inputs),
          target};
}

void bind_transforms(nb::module_ &module) {
  module.def("bind_state", [](const Graph &graph, const std::map<std::string, std::string> &outputs,
                              int64_t capacity, const Bindings &dims) {
    return bind_state(graph, outputs, {capacity, dims});
  });
  module.attr("STATE_LENGTH") = std::string(state_length);
  nb::class_<OutputError>(module, "OutputError")
      .def_ro("name", &OutputError::name)
      .def_ro("largest", &OutputError::largest)
      .def_ro("rms", &OutputError::rms)
      .def_ro("cosine", &OutputError::cosine)
      .def_ro("centered_rms", &OutputError::centered_rms)
      .def_ro("kl", &OutputError::kl)
      .def_ro("top1", &OutputError::top1)
      .def_ro("checked", &OutputError::checked);
  nb::class_<WiderLayer>(module, "WiderLayer")
      .def_ro("name", &WiderLayer::name)
      .def_ro("precision", &WiderLayer::precision)
      .def_ro("reason", &WiderLayer::reason);
  nb::class_<Quantization>(module, "Quantization")
      .def("graph", [](const Quantization &result) { return result.graph; })
      .def_ro("weights", &Quantization::weights)
      .def_ro("bytes_before", &Quantization::bytes_before)
      .def_ro("bytes_after", &Quantization::bytes_after)
      .def_ro("weight_error", &Quantization::weight_error)
      .def_ro("errors", &Quantization::errors)
      .def_ro("kept_wider", &Quantization::kept_wider)
      .def_ro("float_multiplies", &Quantization::float_multiplies);
  using Names = std::vector<std::string>;
  module.def(
      "quantize_graph",
      [](const Graph &graph, const std::string &to, const nb::list &runs, const Bindings &dims,
         const nb::list &constants, const Names &keep_float, const Names &keep_int8, bool widen,
         double max_kl, double max_rms, int threads, std::optional<int64_t> block_size,
         bool zero_points) {
        QuantizeOptions options{.dims = dims,
                                .constants = to_arrays(constants, "constant"),
                                .keep_float = keep_float,
                                .keep_int8 = keep_int8,
                                .widen = widen,
                                .max_kl = max_kl,
                                .max_rms = max_rms,
                                .threads = threads,
                                .block_size = block_size,
                                .zero_points = zero_points};
        for (nb::handle run : runs)
          options.calibration.push_back(to_values(nb::cast<nb::list>(run)));
        return quantize_graph(graph, to, options);
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

void bind_export(nb::module_ &module) {
  using Words = std::vector<std::string>;
  nb::class_<TargetOptions>(module, "TargetOptions")
      .def(nb::init<std::string, Words, Words, std::string, int64_t>());
  nb::class_<ExportOptions> options(module, "ExportOptions");
  // The options borrow the arrays of these lists.
  module.def("export_options", export_options, nb::keep_alive<0, 2>(), nb::keep_alive<0, 3>(),
             nb::keep_alive<0, 5>());
  module.def("export_graph", export_graph);
}

nb::bytes package_bytes(const Program &program) {
  PackageWriter writer(package_of(program));
  auto bytes = nb::steal<nb::bytes>(
      PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(writer.size())));
  if (!bytes.is_valid()) throw nb::python_error();
  char *next = PyBytes_AsString(bytes.ptr());
  writer.write([&](std::string_view part) { next = std::ranges::copy(part, next).out; });
  return bytes;
}

void bind_packages(nb::module_ &module) {
  using Name = const std::string &;
  module.def(
      "load_program_path",
      [](const std::filesystem::path &path, int threads, Name cpu, Name device, bool map_file) {
        return load_program(path, {threads, cpu, device, map_file});
      },
      nb::call_guard<nb::gil_scoped_release>());
  module.def("load_program_bytes",
             [](const nb::bytes &bytes, int threads, Name cpu, Name device, bool map_file) {
               return load_program({static_cast<const std::byte *>(bytes.data()), bytes.size()},
                                   {threads, cpu, device, map_file});
             });
}

void bind_devices(nb::module_ &module) {
  nb::class_<DeviceInfo>(module, "DeviceInfo")
      .def_ro("name", &DeviceInfo::name)
      .def_ro("kind", &DeviceInfo::kind)
      .def_ro("model", &DeviceInfo::model)
      .def_ro("driver", &DeviceInfo::driver)
      .def_ro("memory_bytes", &DeviceInfo::memory_bytes)
      .def_ro("features", &DeviceInfo::features)
      .def_ro("problem", &DeviceInfo::problem)
      .def_ro("warning", &DeviceInfo::warning);
  nb::class_<KernelPlacement>(module, "KernelPlacement")
      .def_ro("kernel", &KernelPlacement::kernel)
      .def_ro("device", &KernelPlacement::device)
      .def_ro("reason", &KernelPlacement::reason)
      .def_ro("method", &KernelPlacement::method)
      .def_ro("arithmetic", &KernelPlacement::arithmetic)
      .def_ro("nodes", &KernelPlacement::nodes);
  module.def("devices", devices);
}

int run_command(const std::vector<nb::bytes> &arguments) {
  std::vector<const char *> texts;
  texts.reserve(arguments.size());
  for (const nb::bytes &argument : arguments) texts.push_back(argument.c_str());
  return cli::run_sartor(static_cast<int>(texts.size()), texts.data());
}

void check_signals() {
  nb::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

} // namespace

void bind_program(nb::module_ &module) {
  bind_devices(module);
  nb::class_<Program>(module, "Program")
      .def("run", run)
      .def("run_plain", run_plain, nb::arg().none(), nb::arg())
      .def("prepare",
           [](const Program &program, const nb::list &given, std::string_view function) {
             NamedValues inputs = to_values(given);
             nb::gil_scoped_release release;
             program.prepare(inputs, function);
           })
      .def("save", &Program::save, nb::call_guard<nb::gil_scoped_release>())
      .def("package", package_bytes)
      .def("cpu", [](const Program &program) { return program.cpu(); })
      .def("cpus", [](const Program &program) { return program.cpus(); })
      .def("device", [](const Program &program) { return program.device(); })
      .def("precision", &Program::precision)
      .def("placement", &Program::placement)
      .def("functions", &Program::functions)
      .def("inputs", [](const Program &program, std::string_view of) { return program.inputs(of); })
      .def("default_inputs",
           [](const Program &program, std::string_view of) { return program.default_inputs(of); })
      .def("outputs",
           [](const Program &program, std::string_view of) { return program.outputs(of); })
      .def("details", &Program::details)
      .def("threads", &Program::threads)
      .def("variables",
           [](const Program &program) {
             Objects variables;
             for (const auto &[name, array] : program.variables())
               variables.emplace_back(name, to_numpy(array));
             return variables;
           })
      .def("variable", [](const Program &program,
                          const std::string &name) { return to_numpy(program.variable(name)); })
      .def("variable_ports",
           [](const Program &program) { return ProgramState::of(program).variables.ports(); })
      .def("set_variables",
           [](Program &program, const nb::list &given) {
             NamedArrays values = to_arrays(given, "variable");
             nb::gil_scoped_release release; // A run that holds the variables may need the GIL.
             program.set_variables(values);
           })
      .def("reset_state", &Program::reset_state, nb::call_guard<nb::gil_scoped_release>())
      .def("clone", &Program::clone);
  nb::class_<CompileOptions> options(module, "CompileOptions");
  // The options borrow the arrays of the constants.
  module.def("compile_options", compile_options, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg(), nb::keep_alive<0, 4>());
  module.def("compile",
             [](const Graph &graph, const CompileOptions &given) { return compile(graph, given); });
  module.def(
      "is_plain_array", [](nb::handle value) { return plain_array(value).has_value(); },
      nb::arg().none());
  bind_export(module);
  bind_transforms(module);
  module.def("run_command", run_command);
  bind_packages(module);
  set_interrupt_check(check_signals);
}

} // namespace sartor
