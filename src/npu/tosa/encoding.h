// Encodings of types, elements and attributes that the .tosa reader and writer share.
#pragma once

#include "npu/tosa/operators.h"
#include "npu/tosa/tosa_generated.h"
#include "support/platform/memory.h"

namespace sartor::tosa {

DType decode_type(stored::Type type);
stored::Type encode_type(DType dtype);

/// `bytes` may be longer than the elements need. Throws if it is shorter.
Array decode_elements(DType dtype, const Ints &shape, const SharedBytes &bytes);
/// The encoded elements, as a uint8 array.
Array encode_elements(const Array &array);

/// The vtable offset of field `name` in the operator's attribute table, if the table has it.
std::optional<flatbuffers::voffset_t> attribute_slot(Code code, std::string_view name);

} // namespace sartor::tosa
