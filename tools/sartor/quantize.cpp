#include "sartor/models.h"

#include "sartor/quantize.h"
#include "support/message.h"
#include "support/shape/shape.h"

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

nlohmann::ordered_json json_of(const OutputError &error) {
  auto or_null = [](const std::optional<double> &value) {
    return value ? nlohmann::ordered_json(*value) : nlohmann::ordered_json();
  };
  return {{"name", error.name},
          {"largest", error.largest},
          {"rms", error.rms},
          {"cosine", error.cosine},
          {"centered_rms", or_null(error.centered_rms)},
          {"kl", or_null(error.kl)},
          {"top1", or_null(error.top1)},
          {"checked", error.checked}};
}

void print_json_report(const Quantization &result, const std::vector<std::string> &files,
                       const char *inputs) {
  auto errors = nlohmann::ordered_json::array(), wider = nlohmann::ordered_json::array();
  for (const OutputError &error : result.errors) errors.push_back(json_of(error));
  for (const auto &[name, precision, reason] : result.kept_wider)
    wider.push_back({{"name", name}, {"precision", precision}, {"reason", reason}});
  print_json({{"files", files},
              {"weights", result.weights},
              {"bytes_before", result.bytes_before},
              {"bytes_after", result.bytes_after},
              {"weight_error", result.weight_error},
              {"float_multiplies", result.float_multiplies},
              {"kept_wider", wider},
              {"inputs", inputs},
              {"errors", errors}});
}

/// One line for each precision and reason.
void print_wider_layers(const std::vector<WiderLayer> &layers) {
  constexpr int64_t max_names = 6;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> groups;
  for (const WiderLayer &layer : layers)
    groups[{layer.precision, layer.reason}].push_back(quote(layer.name));
  for (const auto &[kind, names] : groups) {
    int64_t shown = std::min(std::ssize(names), max_names), rest = std::ssize(names) - shown;
    std::cout << "kept as " << kind.first << " (" << kind.second
              << "): " << join(sublist(names, 0, shown))
              << (rest > 0 ? message(" and ", rest, " more") : "") << '\n';
  }
}

void print_output_error(const OutputError &error, const char *inputs) {
  std::cout << quote(error.name) << " on " << inputs << " inputs: an RMS error of "
            << error.centered_rms.value_or(error.rms) * 100 << '%';
  if (error.centered_rms)
    std::cout << " about each row's mean";
  else
    std::cout << ", and at most " << error.largest * 100 << "% of the largest value";
  std::cout << "\n  cosine " << std::setprecision(4) << error.cosine << std::setprecision(3);
  if (error.top1) std::cout << ", top-1 agreement " << *error.top1 * 100 << '%';
  if (error.kl) std::cout << ", KL divergence " << *error.kl;
  std::cout << (error.checked ? "\n" : ", not held to the limits\n");
}

void print_text_report(const Quantization &result, const std::vector<std::string> &files,
                       const char *inputs) {
  constexpr int64_t max_unchecked = 4;
  std::cout << std::setprecision(3) << join(files, "\n") << "\nweights: " << result.weights
            << ", from " << result.bytes_before << " to " << result.bytes_after
            << " bytes, with an RMS error of " << result.weight_error * 100 << "%\n";
  print_wider_layers(result.kept_wider);
  std::cout << "multiplies left in float: " << result.float_multiplies * 100 << "%\n";
  // A decoder has dozens of cache outputs, which would bury its logits.
  int64_t unchecked = std::ranges::count(result.errors, false, &OutputError::checked);
  for (const OutputError &error : result.errors)
    if (error.checked || unchecked <= max_unchecked) print_output_error(error, inputs);
  if (unchecked > max_unchecked)
    std::cout << unchecked << " outputs are not held to the limits; --json has their errors\n";
  if (result.errors.empty())
    std::cout << "the outputs were not compared: give inputs with --calibrate\n";
}

} // namespace

void quantize_command(const ModelArguments &arguments) {
  expect_other_file(arguments);
  Graph graph = load_model(arguments);
  ExportOptions pins = export_options(graph, arguments);
  QuantizeOptions options = arguments.quantize;
  options.calibration = read_calibration(graph, arguments);
  options.dims = pins.dims;
  options.constants = pins.constants;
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
    const char *inputs = options.calibration.empty() ? "random" : "calibration";
    (arguments.json ? print_json_report : print_text_report)(result, files, inputs);
  });
}

} // namespace sartor::cli
