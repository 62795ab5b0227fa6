// Stubs for the code that uses libzip, in a build without it.
#include "support/io/archives/npz.h"
#include "support/io/archives/zipped_files.h"
#include "support/message.h"

namespace sartor {
namespace {

[[noreturn]] void refuse() {
  fail("expected .npy or .safetensors files, since this build has no libzip, got a .npz");
}

} // namespace

NamedArrays parse_npz(std::string_view, const ArrayCheck &, const std::optional<std::string> &) {
  refuse();
}

void write_npz(std::ostream &, const NamedArrays &) { refuse(); }

ZippedFiles zipped_files(const SharedBytes &) {
  fail("expected an unzipped model, since this build has no libzip, got a zip archive");
}

} // namespace sartor
