// Evaluates the expressions in an exported program: sizes as SymPy's `srepr` prints them, and
// guards in Python's syntax.
#pragma once

#include "import/torch/format/program.h"

#include <functional>

namespace sartor::torch {

/// Gives the value of a symbol such as "s0", or of a path such as "L['x'].size()[0]", or throws.
using NameLookup = std::function<Value(const std::string &)>;

Value evaluate_expression(const Graph &graph, std::string_view text, const NameLookup &lookup);

/// The name of the symbol, if that is all that `text` is; otherwise empty.
std::string plain_symbol(std::string_view text);
/// The symbols that an `srepr` string names.
std::set<std::string> symbols_of(std::string_view text);

} // namespace sartor::torch
