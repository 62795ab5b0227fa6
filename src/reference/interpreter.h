// The reference interpreter: the oracle against which every pass and back end is tested.
#pragma once

#include "graph/node.h"

namespace sartor {

class Engine;

/// Evaluates a primitive that has one result and no regions. `bindings` must have the symbols in
/// its sizes. Throws on a run-time error, such as a bad index. The result may share memory with an
/// operand or a constant.
Array evaluate_primitive(const Node &node, const std::vector<Array> &operands,
                         const Bindings &bindings = {});

/// Runs a graph at any stage of compilation. Nothing else may use the graph afterwards.
std::shared_ptr<Engine> make_interpreter(const Graph &graph);

} // namespace sartor
