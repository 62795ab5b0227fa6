// Imports PyTorch graphs: .pt2 archives, and the FX graphs that torch.compile hands over.
#pragma once

#include "import/torch/format/archive.h"
#include "import/torch/scope.h"

namespace sartor::torch {

/// Weights are constants under their `state_dict` names, or variables if the program writes to
/// them. An input that it writes to has a further output, "NAME_updated".
Graph import_archive(const Archive &archive);

struct FxImport {
  Graph graph;
  /// If there are any, `graph` is of no use.
  std::vector<Unsupported> unsupported;
};

/// Imports a functional graph, given as the JSON of torch.export's `Graph`. The placeholders that
/// `constants` names are constants, which are not copied, and the others are inputs, except for
/// SymInts that the shapes determine. A graph with random ops also takes the int64 scalar "seed".
/// Output i is "output_i". For a port that `orders` names, it lists the tensor's axes from the
/// outermost in memory to the innermost, and the port has its axes in that order.
FxImport import_fx(std::string_view json, const NamedArrays &constants,
                   const std::map<std::string, Ints> &orders);

/// The ops that have rules, such as "aten.add" for all its overloads, or "aten.view.dtype".
std::vector<std::string> supported_ops();

} // namespace sartor::torch
