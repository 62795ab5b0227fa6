// What the reader and the writer of .tosa files share.
#pragma once

#include "npu/tosa/operators.h"
#include "npu/tosa/tosa_generated.h"
#include "support/platform/memory.h"

namespace sartor::tosa {

DType decode_type(stored::Type type);
stored::Type encode_type(DType dtype);

/// `bytes` may be longer than the elements need.
Array decode_elements(DType dtype, const Ints &shape, const SharedBytes &bytes);
/// The bytes, as uint8.
Array encode_elements(const Array &array);

/// Where the operator's table of attributes has this field, if it does.
std::optional<flatbuffers::voffset_t> attribute_slot(Code code, std::string_view name);

} // namespace sartor::tosa
