// The .safetensors format: a length, a JSON header of that length, and the elements.
#pragma once

#include "sartor/array.h"
#include "support/platform/memory.h"

#include <iosfwd>
#include <map>

namespace sartor {

/// The maximum header size in bytes, without the 8-byte length: room for some 200,000 arrays, and
/// small enough to parse in a second or two.
constexpr uint64_t max_safetensors_header = 32 << 20;

/// The arrays come in the order in which they lie in `file`, and point into it unless
/// `stored_array` must copy them. Throws on a malformed file.
NamedArrays parse_safetensors(const SharedBytes &file);
using Metadata = std::map<std::string, std::string>;
/// The strings under the header's "__metadata__" key. `file` holds the file's bytes.
Metadata safetensors_metadata(std::string_view file);
/// Stores the widest types first, so that every array is aligned. Throws on an element type that
/// the format lacks.
void write_safetensors(std::ostream &file, const NamedArrays &arrays,
                       const Metadata &metadata = {});

} // namespace sartor
