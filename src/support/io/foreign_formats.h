// Names the files that users mistake for ones that Sartor reads, and says what to do with them.
// Each description completes "got ...".
#pragma once

#include <string>

namespace sartor {

/// Empty where the format is not known, as for ONNX and Core ML, which have no signature.
std::string describe_foreign_format(std::string_view bytes);

/// Goes by the names of the archive's entries. It needs no libzip, and `bytes` may be cut short.
std::string describe_zip(std::string_view bytes);

} // namespace sartor
