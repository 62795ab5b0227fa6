#include "graph/text.h"

#include "graph/ir/dialect.h"
#include "graph/rewrite.h"
#include "graph/rules.h"

namespace sartor {
namespace {

/// Runs `succeeds`, and turns what MLIR reported into an error.
template <typename Action>
void throw_diagnostics(mlir::MLIRContext &context, Action succeeds) {
  std::vector<std::string> reports;
  mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic &diagnostic) {
    std::string where;
    if (auto line = mlir::dyn_cast<mlir::FileLineColLoc>(diagnostic.getLocation()))
      where = message("line ", line.getLine(), ": ");
    if (auto named = mlir::dyn_cast<mlir::NameLoc>(diagnostic.getLocation()))
      where = named.getName().str() + ": ";
    reports.push_back(where + diagnostic.str());
  });
  if (!succeeds()) fail(join(reports, "\n"));
}

/// MLIR's parser recurses, and would overflow the stack. This counts brackets in strings too, which
/// can only make it stricter.
void expect_shallow(std::string_view text) {
  constexpr int max_depth = 512;
  int depth = 0;
  for (char c : text) {
    if (std::string_view("([{<").find(c) != std::string_view::npos) ++depth;
    if (std::string_view(")]}>").find(c) != std::string_view::npos && depth > 0) --depth;
    if (depth > max_depth) fail("brackets may nest ", max_depth, " deep, got more");
  }
}

} // namespace

std::string Graph::str() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  state_->function.get()->print(stream, mlir::OpPrintingFlags().assumeVerified().useLocalScope());
  return text;
}

Graph parse_graph(std::string_view text) {
  expect_shallow(text);
  Graph parsed;
  GraphState &state = Handles::state(parsed);
  mlir::Block top;
  throw_diagnostics(state.context, [&] {
    return succeeded(mlir::parseSourceString(std::string(text), &top, {&state.context}));
  });
  if (!llvm::hasSingleElement(top) || state.def_of(&top.front()) != &ops::Function::def)
    fail("expected one sartor.function, got ", top.getOperations().size(), " other ops");

  // Building it again notes the ports, and adds any check that the text left out.
  Graph graph;
  TensorMap map;
  for (const Node &node : Handles::node(state, &top.front()).regions()[0].nodes())
    replay(node, graph, map);
  return graph;
}

void verify(const Graph &graph) {
  GraphState &state = Handles::state(graph);
  throw_diagnostics(state.context, [&] { return succeeded(mlir::verify(state.function.get())); });
}

} // namespace sartor
