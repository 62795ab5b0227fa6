// The MLIR text of a saved graph; see docs/formats.md.
#pragma once

#include "graph/node.h"

namespace sartor {

/// The text attributes of the outermost op, by name, in which the caller keeps its metadata.
using SavedFacts = std::map<std::string, std::string>;

/// Whether public builders make the op, and so a saved graph or exported source may hold it.
bool is_public_op(const OpDef &def);

/// Modifies `graph`, which cannot be used afterwards. `store` returns the key for each constant
/// that is too large for the text, and `facts` is called after the last such constant.
std::string print_saved(const Graph &graph,
                        const std::function<std::string(const Array &, const Tensor &)> &store,
                        const std::function<SavedFacts()> &facts);

/// Returns the constant that `store` gave this key, with this element type.
using FindWeight = std::function<Array(const std::string &key, DType)>;
/// Reads the text through the builders, and throws for an op that is not public or not valid.
/// `open_weights` is called at most once, for the first constant that is not in the text.
std::pair<Graph, SavedFacts>
parse_saved(std::string_view text,
            const std::function<FindWeight(const SavedFacts &)> &open_weights);

} // namespace sartor
