#include "sartor/models.h"

#include "base/message.h"
#include "sartor/quantize.h"

#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>

namespace sartor::cli {
namespace {

std::vector<NamedValues> read_calibration(const Graph &graph, const ModelArguments &arguments) {
  std::vector<NamedValues> runs;
  RunArguments one = arguments;
  for (const std::string &file : arguments.calibration) {
    one.inputs = {file};
    runs.push_back(
        read_inputs(file_ports(joined(graph.inputs(), graph.default_inputs()),
                               [&](const std::string &name) { return graph.details(name); }),
                    one));
  }
  return runs;
}

void print_report(const Quantization &result, const std::vector<std::string> &files,
                  const ModelArguments &arguments) {
  const char *inputs = arguments.calibration.empty() ? "random" : "calibration";
  if (arguments.json) {
    auto errors = nlohmann::ordered_json::array();
    for (const OutputError &error : result.errors)
      errors.push_back({{"name", error.name}, {"largest", error.largest}, {"rms", error.rms}});
    return print_json({{"files", files},
                       {"weights", result.weights},
                       {"bytes_before", result.bytes_before},
                       {"bytes_after", result.bytes_after},
                       {"weight_error", result.weight_error},
                       {"inputs", inputs},
                       {"errors", errors}});
  }
  std::cout << std::setprecision(3) << join(files, "\n") << "\nweights: " << result.weights
            << ", from " << result.bytes_before << " to " << result.bytes_after
            << " bytes, with an RMS error of " << result.weight_error * 100 << "%\n";
  for (const OutputError &error : result.errors)
    std::cout << quote(error.name) << " on " << inputs << " inputs: an RMS error of "
              << error.rms * 100 << "%, and at most " << error.largest * 100
              << "% of the largest value\n";
  if (result.errors.empty())
    std::cout << "the outputs were not compared: give inputs with --calibrate\n";
}

} // namespace

void quantize_command(const ModelArguments &arguments) {
  expect_other_file(arguments);
  Graph graph = load_model(arguments);
  ExportOptions pins = export_options(graph, arguments);
  QuantizeOptions options{read_calibration(graph, arguments), pins.dims, pins.constants};
  in_context(arguments.model, [&] {
    Quantization result = quantize_graph(graph, arguments.format, options);
    const std::string &path = arguments.output;
    std::vector<std::string> files;
    for (const std::filesystem::path &file : export_graph(result.graph,
                                                          path.ends_with(".onnx")   ? "onnx"
                                                          : path.ends_with(".tosa") ? "tosa"
                                                                                    : "mlir",
                                                          path))
      files.push_back(file.string());
    print_report(result, files, arguments);
  });
}

} // namespace sartor::cli
