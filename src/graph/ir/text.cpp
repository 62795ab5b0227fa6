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

/// `text` without its white space, strings and comments, which end where MLIR's lexer ends them.
std::string without_strings(std::string_view text) {
  std::string code;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"')
      for (++i; i < text.size() && text[i] != '"'; ++i) i += static_cast<size_t>(text[i] == '\\');
    else if (text.substr(i).starts_with("//"))
      i = std::min(text.find_first_of("\r\n", i), text.size());
    else if (static_cast<unsigned char>(text[i]) > ' ')
      code += text[i];
  }
  return code;
}

/// MLIR's parser recurses, and would overflow the stack. Affine expressions do that without
/// brackets, and aliases nest without them.
void expect_shallow(std::string_view text, bool allows_aliases) {
  constexpr int max_depth = 512;
  std::string code = without_strings(text);
  if (code.find("affine_map<") != std::string::npos ||
      code.find("affine_set<") != std::string::npos)
    fail("expected the attributes of sartor ops, got an affine map");
  int depth = 0;
  char last = ' ';
  for (char c : code) {
    if (depth == 0 && !allows_aliases && (c == '#' || c == '!'))
      fail("expected one op, got an alias beside it");
    bool is_arrow = c == '>' && last == '-';
    if (std::string_view("([{<").find(c) != std::string_view::npos) ++depth;
    if (std::string_view(")]}>").find(c) != std::string_view::npos && depth > 0 && !is_arrow)
      --depth;
    if (depth > max_depth) fail("brackets may nest ", max_depth, " deep, got more");
    last = c;
  }
}

} // namespace

std::string Graph::str() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  state_->function.get()->print(stream, mlir::OpPrintingFlags().assumeVerified().useLocalScope());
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

  // Building it again notes the ports, and adds any check that the text left out.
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
