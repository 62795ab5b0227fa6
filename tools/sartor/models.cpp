#include "sartor/models.h"

#include "compiler/compile.h"
#include "compiler/load.h"
#include "graph/builder.h"
#include "runtime/package/programs.h"
#include "sartor/export.h"
#include "support/message.h"

#include <iostream>
#include <nlohmann/json.hpp>

namespace sartor::cli {
namespace {

namespace fs = std::filesystem;

CompileOptions compile_options_of(const Graph &graph, const ModelArguments &arguments) {
  CompileOptions options = arguments.options;
  options.threads = arguments.threads;
  options.dims = open_dims(arguments);
  options.constants = read_constants(graph, arguments);
  return options;
}

Program compile_model(const Graph &graph, const ModelArguments &arguments,
                      const LaunchObserver &observer = nullptr) {
  CompileOptions options = compile_options_of(graph, arguments);
  return in_context(arguments.model, [&] { return compile(graph, options, observer); });
}

Program open_package(const ModelArguments &arguments, const LaunchObserver &observer) {
  const CompileOptions &options = arguments.options;
  for (auto [is_given, name] : {std::pair{!arguments.constants.empty(), "--const"},
                                {!arguments.fetch.empty(), "--fetch"},
                                {options.optimize != 1, "--optimize"},
                                {options.precision != "exact", "--precision"},
                                {!options.winograd, "--no-winograd"},
                                {options.quantize_activations, "--quantize-activations"},
                                {!arguments.states.empty(), "--state"},
                                {arguments.import.round_float16, "--round-float16"},
                                {options.gpu != "native", "--gpu"},
                                {!options.cpu_fallback, "--no-cpu-fallback"},
                                {options.device == "reference", "--device"}})
    if (is_given)
      fail(arguments.model, ": expected a model for ", name, ", got a package, which is compiled");
  return load_program(arguments.model,
                      {arguments.threads, options.cpu == "native" ? "" : options.cpu,
                       arguments.names_device ? options.device : "", arguments.map_file},
                      observer);
}

void add_fetched(Graph function, const std::vector<std::string> &names) {
  for (const std::string &name : names)
    if (std::vector<Port> outputs = function.outputs();
        std::ranges::find(outputs, name, &Port::name) == outputs.end())
      function.output(name, function.tensor(name));
}

} // namespace

NamedArrays read_constants(const Graph &graph, const ModelArguments &arguments) {
  std::vector<Port> ports;
  for (const std::string &name : graph.functions())
    ports = joined(ports, graph.function(name).inputs(), graph.function(name).default_inputs());
  return read_arguments(arguments.constants, ports, arguments.other_files);
}

RunArguments without_dims(RunArguments arguments) {
  arguments.pinned_dims = std::exchange(arguments.dims, {});
  return arguments;
}

analysis::Subject subject_of(const Graph &model, const ModelArguments &arguments) {
  return {model, arguments.function, compile_options_of(model, arguments),
          [&](const Signature &ports) { return gather_inputs(ports, without_dims(arguments)); }};
}

void expect_other_file(const ModelArguments &arguments) {
  std::error_code absent;
  if (fs::equivalent(arguments.model, arguments.output, absent))
    fail("expected an output that is not the model itself, got ", arguments.output);
}

Graph load_model(const ModelArguments &arguments) {
  if (arguments.map_file) fail(arguments.model, ": expected a package for --map-file, got a model");
  Graph graph = arguments.options.cache ? load(arguments.model, {}, arguments.import)
                                        : load_uncached(arguments.model, arguments.import);
  if (arguments.states.empty()) return graph;
  std::map<std::string, std::string> outputs;
  for (const std::string &state : arguments.states) {
    size_t split = state.find('=');
    if (split == std::string::npos ||
        !outputs.emplace(state.substr(0, split), state.substr(split + 1)).second)
      fail("expected INPUT=OUTPUT for --state, with each input once, got ", quote(state));
  }
  return in_context(arguments.model, [&] {
    return bind_state(graph, outputs, {arguments.state_capacity, arguments.dims});
  });
}

Bindings open_dims(const ModelArguments &arguments) {
  return arguments.states.empty() ? arguments.dims : Bindings();
}

void run_command(const ModelArguments &arguments) {
  if (is_package(arguments.model)) return run_program(open_package(arguments, nullptr), arguments);
  Graph graph = load_model(arguments);
  if (arguments.fetch.empty() || !expansion_of(graph)) {
    if (!arguments.fetch.empty()) add_fetched(graph.function(arguments.function), arguments.fetch);
    return run_program(compile_model(graph, arguments), without_dims(arguments));
  }
  // A deferred model has tensor names only once it is imported for these inputs.
  analysis::Subject subject = subject_of(graph, arguments);
  add_fetched(subject.graph, arguments.fetch);
  RunArguments of_main = arguments;
  of_main.function = main_function;
  run_program(compile(subject.graph, subject.options), of_main, &subject.inputs);
}

void bench_command(const ModelArguments &arguments) {
  bool is_compiled = is_package(arguments.model);
  auto open = [&](const LaunchObserver &observer, const Lap &lap) {
    std::optional<Graph> graph;
    if (!is_compiled) graph = load_model(arguments), lap("load");
    Program program =
        graph ? compile_model(*graph, arguments, observer) : open_package(arguments, observer);
    lap(graph ? "compile" : "load");
    return program;
  };
  bench_program(open, is_compiled ? RunArguments(arguments) : without_dims(arguments));
}

void compile_command(const ModelArguments &arguments) {
  expect_other_file(arguments);
  Program program = compile_model(load_model(arguments), arguments);
  if (!arguments.inputs.empty() || arguments.random) {
    NamedValues inputs = gather_inputs(program, without_dims(arguments));
    in_context(arguments.model, [&] { program.prepare(inputs, arguments.function); });
  }
  in_context(arguments.model, [&] { program.save(arguments.output); });
  uint64_t bytes = PackageWriter(package_of(program)).size();
  if (arguments.json)
    return print_json({{"package", arguments.output},
                       {"bytes", bytes},
                       {"cpus", program.cpus()},
                       {"precision", program.precision()},
                       {"device", program.device()},
                       {"functions", program.functions()}});
  std::cout << arguments.output << ": " << bytes << " bytes, for "
            << (program.device() == "cpu" ? "" : "vulkan and ") << join(program.cpus()) << '\n';
}

ExportOptions export_options(const Graph &graph, const ModelArguments &arguments) {
  ExportOptions options{.dims = open_dims(arguments),
                        .constants = read_constants(graph, arguments),
                        .target = arguments.target};
  if (!arguments.variables.empty()) options.variables = load_arrays(arguments.variables);
  if (arguments.names_function) options.function = arguments.function;
  if (!arguments.inputs.empty())
    options.inputs = read_inputs(joined(graph.inputs(), graph.default_inputs()), arguments);
  return options;
}

void export_command(const ModelArguments &arguments) {
  expect_other_file(arguments);
  Graph graph = load_model(arguments);
  ExportOptions options = export_options(graph, arguments);
  std::vector<std::string> files;
  for (const fs::path &path : in_context(arguments.model, [&] {
         return export_graph(graph, arguments.format, arguments.output, options);
       }))
    files.push_back(path.string());
  if (arguments.json) return print_json({{"files", files}});
  std::cout << join(files, "\n") << '\n';
}

} // namespace sartor::cli
