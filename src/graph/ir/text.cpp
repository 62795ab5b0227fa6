#include "graph/text.h"

#include "graph/ir/dialect.h"
#include "graph/ir/parsing.h"
#include "graph/rewrite.h"
#include "graph/rules.h"

namespace sartor {

std::string Graph::str() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  Handles::state(*this).function.get()->print(
      stream, mlir::OpPrintingFlags().assumeVerified().useLocalScope());
  return text;
}

mlir::Operation *parse_function(GraphState &state, std::string_view text, mlir::Block &top,
                                bool is_saved) {
  expect_shallow(text, !is_saved);
  throw_diagnostics(state.context, [&] {
    return succeeded(mlir::parseSourceString(std::string(text), &top, {&state.context, !is_saved}));
  });
  if (!llvm::hasSingleElement(top) || state.def_of(&top.front()) != &ops::Function::def)
    fail("expected one sartor.function, got ", top.getOperations().size(), " other ops");
  return &top.front();
}

Graph parse_graph(std::string_view text) {
  Graph parsed;
  GraphState &state = Handles::state(parsed);
  mlir::Block top;
  mlir::Operation *function = parse_function(state, text, top, false);

  // Rebuilding records the ports, and adds any check that the text left out.
  Graph graph;
  TensorMap map;
  for (const Node &node : Handles::node(state, function).regions()[0].nodes())
    replay(node, graph, map);
  return graph;
}

void verify(const Graph &graph) {
  GraphState &state = Handles::state(graph);
  throw_diagnostics(state.context, [&] { return succeeded(mlir::verify(state.function.get())); });
}

} // namespace sartor
