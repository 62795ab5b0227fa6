// Reads the JSON that torch.export's serialiser writes. Each function throws on malformed text.
#pragma once

#include "import/torch/format/program.h"

namespace sartor::torch {

FxGraph read_graph(std::string_view json);
ExportedProgram read_program(std::string_view json);

/// Where an archive keeps a weight or a constant.
struct Payload {
  std::string file;
  bool is_pickled;
  /// Empty for an object that is no tensor.
  std::optional<TensorMeta> meta;
};
/// By `state_dict` name.
std::map<std::string, Payload> read_payloads(std::string_view json);

} // namespace sartor::torch
