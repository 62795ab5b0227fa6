// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include "sartor/array.h"

#include <functional>
#include <iosfwd>
#include <optional>

namespace sartor {

/// May throw to reject an array by its name, type and shape, before its elements are unpacked.
using ArrayCheck = std::function<void(const std::string &name, const Array &unread)>;

/// If `only` is set and the archive has several arrays, reads just the array of that name.
NamedArrays parse_npz(std::string_view bytes, const ArrayCheck &check = {},
                      const std::optional<std::string> &only = {});
void write_npz(std::ostream &file, const NamedArrays &arrays);

} // namespace sartor
