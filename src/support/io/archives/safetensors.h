// The .safetensors format: a length, a JSON header of that length, and the elements.
#pragma once

#include "sartor/array.h"
#include "support/platform/memory.h"

#include <iosfwd>
#include <map>

namespace sartor {

/// In bytes, without the eight that give its length.
constexpr uint64_t max_safetensors_header = 32 << 20;

/// The arrays point into `file`, and come in the order in which they lie there.
NamedArrays parse_safetensors(const SharedBytes &file);
using Metadata = std::map<std::string, std::string>;
Metadata safetensors_metadata(std::string_view file);
void write_safetensors(std::ostream &file, const NamedArrays &arrays,
                       const Metadata &metadata = {});

} // namespace sartor
