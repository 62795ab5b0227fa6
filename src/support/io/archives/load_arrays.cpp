#include "support/io/archives/load_arrays.h"

#include "support/io/archives/safetensors.h"
#include "support/io/file_kind.h"
#include "support/io/mapped_file.h"
#include "support/io/npy.h"
#include "support/message.h"

namespace sartor {
namespace {

namespace fs = std::filesystem;

NamedArrays view_arrays(const SharedBytes &file, const fs::path &path, const ArrayCheck &check,
                        OtherArrayReader other, const std::optional<std::string> &only) {
  FileKind kind = file_kind(file.view);
  if (kind == FileKind::npy) return {{"", view_npy(file)}};
  if (kind == FileKind::zip) return parse_npz(file.view, check, only);
  if (kind == FileKind::safetensors) return parse_safetensors(file);
  if (auto arrays = other ? other(file, path) : std::nullopt) return *arrays;
  fail("expected a .npy, .npz", other ? ", .safetensors or .pb" : " or .safetensors",
       " file of arrays, got ", describe_file(file.view),
       kind == FileKind::png || kind == FileKind::jpeg
           ? "; only the `sartor` command decodes images, so save its pixels with numpy.save"
           : "");
}

} // namespace

Array view_array(const SharedBytes &file, const fs::path &path, const std::string &name,
                 const ArrayCheck &check, OtherArrayReader other) {
  NamedArrays arrays = view_arrays(file, path, check, other, name);
  const Array *array = arrays.size() == 1 ? &arrays.begin()->second : arrays.find(name);
  if (!array) fail("expected just one array, or one named ", quote(name), ", got neither");
  return *array;
}

NamedArrays load_arrays(const fs::path &path, const ArrayCheck &check, OtherArrayReader other) {
  return parse_file(path, [&](const SharedBytes &file) {
    return unmapped(view_arrays(file, path, check, other, std::nullopt));
  });
}

Array load_array(const fs::path &path, const std::string &name, const ArrayCheck &check,
                 OtherArrayReader other) {
  return parse_file(path, [&](const SharedBytes &file) {
    return unmapped(view_array(file, path, name, check, other));
  });
}

} // namespace sartor
