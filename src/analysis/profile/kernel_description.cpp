#include "analysis/profile/kernel_description.h"

#include "runtime/exec/size_values.h"
#include "support/shape/dim_parser.h"
#include "support/shape/polynomial.h"

namespace sartor::analysis {
namespace {

/// The type with each size evaluated, unless the plan never binds one of its symbols.
std::string type_at_sizes(std::string_view symbolic, const SizeValues &sizes) {
  TensorType type = parse_tensor_type(symbolic);
  Bindings bindings = sizes.bindings();
  std::vector<SymbolValue> symbols;
  for (const auto &[name, value] : bindings) symbols.push_back({name, value});
  for (Dim &size : type.shape)
    if (std::optional<int64_t> value = Polynomial::evaluate(size, symbols)) size = *value;
  return type.str();
}

} // namespace

KernelDescription describe_launch(const LaunchRecord &launch) {
  const plan::KernelInfo *info = launch.info;
  if (!info)
    return {.method = std::string(launch.runtime_op), .nodes = {std::string(launch.label)}};
  KernelDescription description{info->method()->str(),
                                type_at_sizes(info->result()->string_view(), *launch.sizes),
                                flatbuffers::GetString(info->arithmetic())};
  for (const flatbuffers::String *node : *info->nodes()) description.nodes.push_back(node->str());
  return description;
}

} // namespace sartor::analysis
