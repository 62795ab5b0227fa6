// Detects an array file's format from its content, and calls the matching reader.
#pragma once

#include "sartor/array_files.h"
#include "support/io/archives/npz.h"
#include "support/platform/memory.h"

namespace sartor {

/// A fallback reader for other formats. Returns nullopt if it does not recognise the file.
using OtherArrayReader = std::optional<NamedArrays> (*)(const SharedBytes &file,
                                                        const std::filesystem::path &path);

// Like the public functions, with a check on each array that has to be unpacked.
/// Like the function in sartor/array_files.h. `check` sees each array of a .npz before it is
/// unpacked, and `other` is tried on a file that is no .npy, .npz or .safetensors. Both may be
/// null.
NamedArrays load_arrays(const std::filesystem::path &path, const ArrayCheck &check,
                        OtherArrayReader other);
/// Returns the file's only array, or else the one called `name`. Throws if there is neither.
Array load_array(const std::filesystem::path &path, const std::string &name,
                 const ArrayCheck &check, OtherArrayReader other);
/// Like `load_array`, but the result points into `file` where its layout allows. `path` is only
/// passed on to `other`.
Array view_array(const SharedBytes &file, const std::filesystem::path &path,
                 const std::string &name, const ArrayCheck &check, OtherArrayReader other);

} // namespace sartor
