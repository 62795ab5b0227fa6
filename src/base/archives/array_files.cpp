#include "sartor/array_files.h"

#include "base/archives/npz.h"
#include "base/archives/safetensors.h"
#include "base/draft_file.h"
#include "base/message.h"
#include "base/npy.h"

#include <ostream>

namespace sartor {

namespace fs = std::filesystem;

Array load_npy(const fs::path &path) {
  return in_context(path.string(), [&] { return parse_npy(map_file(path).view); });
}

NamedArrays load_npz(const fs::path &path) {
  return in_context(path.string(), [&] { return parse_npz(map_file(path).view); });
}

NamedArrays load_safetensors(const fs::path &path) {
  return in_context(path.string(), [&] { return parse_safetensors(map_file_for_writing(path)); });
}

void save_npy(const fs::path &path, const Array &array) {
  DraftFile(path).write([&](std::ostream &file) { file << format_npy(array); }).commit();
}

void save_npz(const fs::path &path, const NamedArrays &arrays) {
  DraftFile(path).create([&](const fs::path &draft) { write_npz(draft, arrays); }).commit();
}

void save_safetensors(const fs::path &path, const NamedArrays &arrays) {
  DraftFile(path).write([&](std::ostream &file) { write_safetensors(file, arrays); }).commit();
}

} // namespace sartor
