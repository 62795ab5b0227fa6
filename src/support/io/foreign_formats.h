// Recognises formats that users mistake for ones that Sartor reads, and says what to do with them.
// Each description forms the "got ..." part of an error message.
#pragma once

#include <string>

namespace sartor {

/// Empty for binary data without a known signature, which includes ONNX and Core ML files. Any
/// plain text gets a description.
std::string describe_foreign_format(std::string_view bytes);

/// Identifies an archive by the names of its entries. Needs no libzip, and `bytes` may be
/// truncated.
std::string describe_zip(std::string_view bytes);

} // namespace sartor
