// Takes the place of npz.cpp in a build without libzip.
#include "base/archives/npz.h"
#include "base/message.h"

namespace sartor {
namespace {

[[noreturn]] void refuse() {
  fail("expected .npy or .safetensors files, since this build has no libzip, got a .npz");
}

} // namespace

NamedArrays parse_npz(std::string_view, const ArrayCheck &, const std::optional<std::string> &) {
  refuse();
}

void write_npz(const std::filesystem::path &, const NamedArrays &) { refuse(); }

} // namespace sartor
