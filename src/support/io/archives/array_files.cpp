#include "sartor/array_files.h"

#include "support/io/archives/npz.h"
#include "support/io/archives/safetensors.h"
#include "support/io/atomic_file.h"
#include "support/io/mapped_file.h"
#include "support/io/npy.h"
#include "support/message.h"

#include <ostream>

namespace sartor {

namespace fs = std::filesystem;

Array load_npy(const fs::path &path) {
  return parse_file(path, [](const SharedBytes &file) { return parse_npy(file.view); });
}

NamedArrays load_npz(const fs::path &path) {
  return parse_file(path, [](const SharedBytes &file) { return parse_npz(file.view); });
}

NamedArrays load_safetensors(const fs::path &path) {
  return parse_file(path,
                    [](const SharedBytes &file) { return unmapped(parse_safetensors(file)); });
}

void save_npy(const fs::path &path, const Array &array) {
  AtomicFile(path).write([&](std::ostream &file) { file << format_npy(array); }).commit();
}

void save_npz(const fs::path &path, const NamedArrays &arrays) {
  AtomicFile(path).write([&](std::ostream &file) { write_npz(file, arrays); }).commit();
}

void save_safetensors(const fs::path &path, const NamedArrays &arrays) {
  AtomicFile(path).write([&](std::ostream &file) { write_safetensors(file, arrays); }).commit();
}

} // namespace sartor
