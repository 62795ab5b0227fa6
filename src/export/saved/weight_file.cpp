#include "export/saved/weight_file.h"

#include "support/dtype/element.h"
#include "support/io/archives/safetensors.h"
#include "support/io/digest.h"
#include "support/io/file_kind.h"
#include "support/io/input_file.h"
#include "support/message.h"

namespace sartor {
namespace {

Metadata own_metadata() { return {{"producer", "sartor export"}}; }

bool is_plain(const std::string &name) {
  constexpr size_t longest = 200;
  return !name.empty() && name.size() <= longest && !name.starts_with("__") &&
         std::ranges::all_of(name, [](char c) { return c >= ' ' && c <= '~'; });
}

} // namespace

std::string WeightFile::add(const Array &array, const Tensor &tensor) {
  auto names = names_.find(id_of(tensor));
  std::string key = names == names_.end() ? "" : names->second.front();
  for (size_t number = arrays_.size(); !is_plain(key) || !keys_.insert(key).second; ++number)
    key = message("constant_", number);
  arrays_.emplace_back(key, reinterpreted(array, stored_type(array.dtype())));
  return key;
}

std::string WeightFile::checksum() const { return checksum_of(NamedArrays::from(arrays_)); }

void WeightFile::write(AtomicFile &output) const {
  output.write([&](std::ostream &file) {
    write_safetensors(file, NamedArrays::from(arrays_), own_metadata());
  });
}

DType WeightFile::stored_type(DType dtype) {
  return dtype == DType::int48 ? DType::int64 : dtype_bits(dtype) < 8 ? DType::uint8 : dtype;
}

void WeightFile::expect_replaceable(const std::filesystem::path &path) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return;
  in_context(path.string(), [&] {
    SharedBytes file = InputFile(path).read_start(sizeof(uint64_t) + max_safetensors_header);
    if (file_kind(file.view) != FileKind::safetensors ||
        safetensors_metadata(file.view) != own_metadata())
      fail("expected no file here but an earlier export's weights, got another one, which is kept: "
           "export under another name");
  });
}

std::string checksum_of(const NamedArrays &weights) {
  Digest digest;
  for (const auto &[key, array] : std::map<std::string, Array>(weights.begin(), weights.end())) {
    digest.add_field(key);
    digest.add_field(type_of(array).str());
    digest.add_field(bytes_of(array));
  }
  return digest.hex();
}

} // namespace sartor
