// Helpers for weights in external files, and for weights with several elements packed in a byte.
#pragma once

#include "support/shape/shape.h"

#include <filesystem>

namespace sartor {

/// Resolves `location` against the folder of `model`, and throws if it lies outside that folder. It
/// may be a link into the folder that `model` itself links to. Also throws if `model` is empty, as
/// for a model in memory.
std::filesystem::path file_beside(const std::filesystem::path &model, const std::string &location);

/// The bytes needed for a tensor of `shape` with `bits` bits per element.
int64_t packed_size(const Ints &shape, int bits);
/// Unpacks a stream of `packed_size` bytes, least significant bits first, to one byte per element.
/// The stream's length is not checked.
Array unpacked(std::string_view stream, int bits, DType dtype, const Ints &shape);

} // namespace sartor
