#pragma once

#include "base/archives/npz.h"
#include "sartor/array_files.h"

namespace sartor {

// The public functions, with a check on each array that has to be unpacked.
NamedArrays load_arrays(const std::filesystem::path &path, const ArrayCheck &check);
Array load_array(const std::filesystem::path &path, const std::string &name,
                 const ArrayCheck &check);

} // namespace sartor
