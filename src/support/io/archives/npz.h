// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include "sartor/array.h"

#include <functional>
#include <iosfwd>
#include <optional>

namespace sartor {

/// May throw to reject an array by its name, type and shape, before its elements are unpacked. The
/// elements of `unread` must not be read.
using ArrayCheck = std::function<void(const std::string &name, const Array &unread)>;

/// The arrays do not point into `bytes`. If `only` is set and the archive has several arrays, reads
/// just the array of that name, or none if it is absent.
NamedArrays parse_npz(std::string_view bytes, const ArrayCheck &check = {},
                      const std::optional<std::string> &only = {});
/// Writes without compression. Throws if `arrays` is empty.
void write_npz(std::ostream &file, const NamedArrays &arrays);

} // namespace sartor
