#include "export/saved/weight_file.h"

#include "support/dtype/bit_stream.h"
#include "support/dtype/element.h"
#include "support/io/archives/safetensors.h"
#include "support/io/digest.h"
#include "support/io/file_kind.h"
#include "support/io/input_file.h"
#include "support/io/stored_array.h"
#include "support/message.h"

namespace sartor {
namespace {

Metadata own_metadata() { return {{"producer", "sartor export"}}; }

bool is_plain(const std::string &name) {
  constexpr size_t longest = 200;
  return !name.empty() && name.size() <= longest && !name.starts_with("__") &&
         std::ranges::all_of(name, [](char c) { return c >= ' ' && c <= '~'; });
}

/// No key of `is_plain` names can collide with this one.
std::string packing_key(const std::string &key) { return "__packing." + key; }

/// `packing` holds the bits of a field, and then the shape.
Array from_bit_stream(const Array &stream, const Array &packing, DType dtype) {
  if (packing.dtype() != DType::int64 || packing.rank() != 1 || packing.size() == 0)
    fail("expected the bits and the shape as a vector of int64, got ", type_of(packing));
  Ints shape = get_elements<int64_t>(packing);
  int64_t bits = shape[0], max_bits = std::min(dtype_bits(dtype), 7);
  shape.erase(shape.begin());
  if (bits < 1 || bits > max_bits)
    fail("expected from 1 to ", max_bits, " bits for an element of ", dtype, ", got ", bits);
  stored_size(dtype, shape);
  if (Ints size{packed_size(shape, static_cast<int>(bits))}; stream.shape() != size)
    fail("expected a stream of ", size, " bytes for the shape ", shape, ", got ", stream.shape());
  return unpacked(stream, static_cast<int>(bits), dtype, shape);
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

std::string WeightFile::add_packed(const Array &array, const Tensor &tensor) {
  int bits = field_bits(array);
  if (bits >= 8 || stored_type(array.dtype()) != DType::uint8) return add(array, tensor);
  std::string key = add(packed_stream(array, bits), tensor);
  arrays_.emplace_back(packing_key(key), Array::from(joined(Ints{bits}, array.shape())));
  has_bit_streams_ = true;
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

Array stored_weight(const std::map<std::string, Array> &file, const std::string &key, DType dtype) {
  auto entry = file.find(key), packing = file.find(packing_key(key));
  DType stored = WeightFile::stored_type(dtype);
  if (entry == file.end() || entry->second.dtype() != stored)
    fail("expected a weight ", quote(key), " of ", dtype, ", got none");
  if (packing == file.end()) return reinterpreted(entry->second, dtype);
  return in_context(message("weight ", quote(key)), [&] {
    if (stored != DType::uint8) fail("expected uint8 or a narrower type to unpack, got ", dtype);
    return from_bit_stream(entry->second, packing->second, dtype);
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
