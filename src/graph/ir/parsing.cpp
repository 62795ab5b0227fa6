#include "graph/ir/parsing.h"

#include "graph/ir/mlir.h"
#include "support/message.h"

namespace sartor {
namespace {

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

} // namespace

void throw_diagnostics(mlir::MLIRContext &context, llvm::function_ref<bool()> succeeds) {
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

void expect_shallow(std::string_view text, bool allows_aliases) {
  // Two for each of the 256 bodies that TOSA may nest, and some to spare.
  constexpr int max_depth = 640;
  std::string code = without_strings(text);
  if (code.find("affine_map<") != std::string::npos ||
      code.find("affine_set<") != std::string::npos)
    fail("expected the attributes of sartor or tosa ops, got an affine map");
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

} // namespace sartor
