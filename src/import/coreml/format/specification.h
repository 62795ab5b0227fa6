// Reads the protobuf of a .mlmodel file.
#pragma once

#include "import/common/protobuf.h"
#include "import/coreml/format/program.h"
#include "support/platform/memory.h"

namespace sartor::coreml {

inline constexpr std::string_view format_name = "Core ML model";
using Field = ProtoField<format_name>;

/// Whether the bytes start like a Core ML model of any kind.
bool is_specification(std::string_view bytes);
/// Throws, naming the kind, for any model but an ML Program. Arrays may point into `file`.
Program read_specification(const SharedBytes &file);
/// Throws the error for a kind of model other than an ML Program, such as "pipeline".
[[noreturn]] void refuse_kind(std::string_view kind);

// Readers of the specification's two parts.
std::vector<Function> read_functions(const SharedBytes &program);
void read_description(std::string_view description, Program &program);

} // namespace sartor::coreml
