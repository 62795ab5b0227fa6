// How models store weights: in files beside them, and with several elements in a byte.
#pragma once

#include "support/shape/shape.h"

#include <filesystem>

namespace sartor {

/// Refuses a `location` that leaves the folder of `model`, which is empty for a model in memory.
std::filesystem::path file_beside(const std::filesystem::path &model, const std::string &location);

/// In bytes.
int64_t packed_size(const Ints &shape, int bits);
/// Gives each element a byte, from a stream of `packed_size` that starts at the lowest bit.
Array unpacked(std::string_view stream, int bits, DType dtype, const Ints &shape);

} // namespace sartor
