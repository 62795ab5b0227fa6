// Where an op comes from: a node of the source model, or a builder call in the user's code.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sartor {

/// Prints as `place "name" (op)`, without the parts that it lacks. For example `node "conv_3"
/// (Conv)`, `input "x"` or `model.py:7 (add)`.
struct SourceLoc {
  /// A model's node. `op` may hold any bytes, and is escaped here for printing.
  static SourceLoc of_node(std::string name, std::string_view op);
  /// A node that has no name, and so is known by its first output.
  static SourceLoc of_unnamed_node(std::string output, std::string_view op);
  /// A builder call. `site` is its file and line, or empty if they are unknown.
  static SourceLoc of_call(std::string site, std::string_view op) {
    return {.place = std::move(site), .op = std::string(op)};
  }

  bool empty() const { return *this == SourceLoc(); }
  std::string str() const;
  bool operator==(const SourceLoc &) const = default;

  /// Only for printing: a file and line, or words that say what `name` names.
  std::string place = {};
  /// The name of the node, port or tensor, exactly as the model has it.
  std::optional<std::string> name = {};
  /// The op's name in the source model, or the builder's name.
  std::string op = {};
  /// For a node in an ONNX function, the nodes that call it, outermost first.
  std::vector<SourceLoc> callers = {};
  /// 1 for an op that computes this node's gradient, 2 for the gradient of that, and so on.
  int gradient_order = 0;
};

/// The inverse of `SourceLoc::str`, for files that store only the text, such as saved graphs. The
/// result always prints as `text`: whatever has no known form stays in `place`.
SourceLoc parse_source_loc(std::string_view text);

} // namespace sartor
