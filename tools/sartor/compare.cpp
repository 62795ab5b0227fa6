// `sartor compare`: prints the findings as text or as JSON.
#include "analysis/compare.h"

#include "compiler/graph_files.h"
#include "sartor/array_files.h"
#include "sartor/models.h"
#include "support/message.h"

#include <iostream>
#include <nlohmann/json.hpp>

namespace sartor::cli {
namespace {

using Json = nlohmann::ordered_json;

Json comparison_json(const CompareReport &report, const std::string &against) {
  Json findings = Json::array();
  for (const auto &[kind, node, tensor, detail, kernel] : report.findings) {
    findings.push_back({{"kind", kind}, {"node", node}, {"tensor", tensor}, {"detail", detail}});
    if (!kernel.empty()) findings.back()["kernel"] = kernel;
  }
  return {{"against", against}, {"tensors", report.tensors}, {"findings", findings}};
}

void print_findings(const CompareReport &report, const std::string &against) {
  const std::map<std::string, std::string> verdicts{
      {"nan", "is the first to turn NaN"},
      {"infinite", "is the first to turn infinite"},
      {"differs", "is the first to differ"},
      {"stitched", "is the first to differ, but only once ops are stitched"}};
  for (const auto &[kind, node, tensor, detail, kernel] : report.findings) {
    std::cout << node << ' ' << verdicts.at(kind) << '\n';
    std::cout << "  " << (tensor.empty() ? "its result" : quote(tensor)) << ": " << detail << '\n';
    if (!kernel.empty()) std::cout << "  kernel: " << kernel << '\n';
  }
  if (report.findings.empty())
    std::cout << "all " << report.tensors << " tensors agree with " << against
              << ", and none turns NaN or infinite\n";
}

CompareReport compare_model(const Graph &model, const ModelArguments &arguments) {
  analysis::Subject subject = subject_of(model, arguments);
  std::optional<NamedArrays> expected;
  if (arguments.against != "reference") expected = load_arrays(arguments.against);
  std::optional<double> tolerance;
  if (arguments.tolerance != 0) tolerance = arguments.tolerance;
  return analysis::compare_subject(subject, expected, arguments.against, tolerance);
}

} // namespace

void compare_command(const ModelArguments &arguments) {
  Graph model = load_model(arguments);
  CompareReport report = in_context(arguments.model, [&] {
    return with_checked_weights(model, [&] { return compare_model(model, arguments); });
  });
  arguments.json ? print_json(comparison_json(report, arguments.against))
                 : print_findings(report, arguments.against);
  if (!report.findings.empty())
    fail(arguments.model, ": expected finite values that agree with ", arguments.against,
         ", got others from ", report.findings[0].node);
}

} // namespace sartor::cli
