#include "import/decoder/gguf_file.h"

#include "import/common/gguf_blocks.h"
#include "support/integer.h"
#include "support/io/model_reads.h"
#include "support/io/stored_array.h"
#include "support/message.h"

#include <cstring>

namespace sartor::decoder {
namespace {

constexpr uint32_t max_gguf_rank = 4;
constexpr int64_t default_alignment = 32;
constexpr int max_array_depth = 4;
constexpr size_t max_name_bytes = 1024;
/// Over all arrays. The largest vocabularies, with their merges, have under two million.
constexpr uint64_t max_metadata_values = 1 << 23;

/// By ggml's number for the type.
constexpr std::pair<uint32_t, DType> float_types[] = {
    {0, DType::float32}, {1, DType::float16}, {28, DType::float64}, {30, DType::bfloat16}};

class GgufCursor {
public:
  explicit GgufCursor(std::string_view file) : file_(file) {}

  std::string_view take(uint64_t count) {
    if (count > file_.size() - position_)
      fail("expected ", count, " bytes at offset ", position_, ", got a file of ", file_.size(),
           "; it is cut short or damaged");
    return file_.substr(std::exchange(position_, position_ + count), count);
  }
  template <typename T>
  T read() {
    T value;
    std::string_view bytes = take(sizeof(T));
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }
  std::string text() { return std::string(take(read<uint64_t>())); }
  /// Of a key or a tensor. Messages quote it, so a damaged length must not take in the whole file.
  std::string name() {
    std::string_view bytes = take(read<uint64_t>());
    if (bytes.size() > max_name_bytes)
      fail("expected a name of at most ", max_name_bytes, " bytes, got ", bytes.size());
    return std::string(bytes);
  }

  Json value(uint32_t type, int depth = 0) {
    if (++values_ > max_metadata_values)
      fail("expected at most ", max_metadata_values, " values of metadata, got more");
    switch (type) {
    case 0: return read<uint8_t>();
    case 1: return read<int8_t>();
    case 2: return read<uint16_t>();
    case 3: return read<int16_t>();
    case 4: return read<uint32_t>();
    case 5: return read<int32_t>();
    case 6: return read<float>();
    case 7: return read<uint8_t>() != 0;
    case 8: return text();
    case 9: return array(depth);
    case 10: return read<uint64_t>();
    case 11: return read<int64_t>();
    case 12: return read<double>();
    default: fail("a value's type must be from 0 to 12, got ", type);
    }
  }

  void align(int64_t alignment) {
    take(round_up(static_cast<int64_t>(position_), alignment) - position_);
  }

private:
  Json array(int depth) {
    if (depth == max_array_depth) fail("expected at most ", depth, " levels of arrays, got more");
    auto type = read<uint32_t>();
    Json values = Json::array();
    for (auto count = read<uint64_t>(); count > 0; --count)
      values.push_back(value(type, depth + 1));
    return values;
  }

  std::string_view file_;
  size_t position_ = 0;
  uint64_t values_ = 0;
};

struct TensorRecord {
  std::string name;
  Ints shape = {};
  uint32_t type = 0;
  uint64_t offset = 0;
};

TensorRecord read_record(GgufCursor &cursor) {
  TensorRecord record{cursor.name()};
  auto rank = cursor.read<uint32_t>();
  if (rank < 1 || rank > max_gguf_rank)
    fail("tensor ", quote(record.name), ": the rank must be from 1 to ", max_gguf_rank, ", got ",
         rank);
  for (uint32_t i = 0; i < rank; ++i)
    record.shape.insert(record.shape.begin(), cursor.read<int64_t>());
  record.type = cursor.read<uint32_t>();
  record.offset = cursor.read<uint64_t>();
  return record;
}

/// `data` stands at the start of the tensors' bytes.
StoredTensor tensor_at(const TensorRecord &record, GgufCursor data, const SharedBytes &file) {
  data.take(record.offset);
  auto array = [&](DType dtype, const Ints &shape) {
    return stored_array(dtype, shape, {data.take(stored_size(dtype, shape)), file.owner});
  };
  for (const auto &[type, dtype] : float_types)
    if (type == record.type) return {array(dtype, record.shape), record.shape};
  stored_size(DType::uint8, record.shape);
  for (const GgufBlock &block : gguf_blocks())
    if (std::string format(block.format); block.type == record.type)
      return {array(DType::uint8, {gguf_size(format, record.shape)}), record.shape, format};
  fail("expected floats or a block format that Sartor knows, got type ", record.type);
}

GgufFile parse_gguf(const SharedBytes &bytes) {
  GgufCursor cursor(bytes.view);
  if (std::string_view magic = cursor.take(4); magic != "GGUF")
    fail(R"(expected a file that starts with "GGUF", got )", quote(magic));
  if (auto version = cursor.read<uint32_t>(); version != 2 && version != 3)
    fail("expected a little-endian GGUF file of version 2 or 3, got ",
         version % 0x10000 == 0 && version > 0 ? "a big-endian one" : message("version ", version));
  auto tensor_count = cursor.read<uint64_t>();
  GgufFile file;
  for (auto count = cursor.read<uint64_t>(); count > 0; --count) {
    std::string key = cursor.name();
    if (file.metadata.values.contains(key))
      fail("expected each key once, got ", quote(key), " twice");
    file.metadata.values[key] =
        in_context(quote(key), [&] { return cursor.value(cursor.read<uint32_t>()); });
  }
  std::vector<TensorRecord> records;
  while (records.size() < tensor_count) records.push_back(read_record(cursor));
  if (records.empty()) return file;
  cursor.align(file.metadata.has("general.alignment") ? file.metadata.size("general.alignment")
                                                      : default_alignment);
  for (const TensorRecord &record : records)
    in_context(message("tensor ", quote(record.name)), [&] {
      if (!file.tensors.emplace(record.name, tensor_at(record, cursor, bytes)).second)
        fail("expected it once, got it twice");
    });
  return file;
}

/// The name of part `number`, counted from 0, given the name of any part.
std::string part_name(const std::string &name, int64_t number) {
  constexpr size_t digits = 5, ending = std::string_view("00001-of-00003.gguf").size();
  if (name.size() < ending || name.compare(name.size() - ending + digits, 4, "-of-") != 0)
    fail(R"(a part of a split model must be a file named like "model-00001-of-00003.gguf", got )",
         quote(name));
  std::string padded = std::string(digits, '0') + std::to_string(number + 1);
  return std::string(name).replace(name.size() - ending, digits, padded, padded.size() - digits);
}

} // namespace

GgufFile read_gguf_parts(const SharedBytes &bytes, const std::filesystem::path &path) {
  GgufFile given = parse_gguf(bytes);
  int64_t count = given.metadata.has("split.count") ? given.metadata.size("split.count", 0) : 1;
  if (count <= 1) return given;
  GgufFile whole;
  for (int64_t number = 0, own = given.metadata.size("split.no", 0); number < count; ++number) {
    std::string name = part_name(path.filename().string(), number);
    in_context(message("part ", number + 1, " of ", count, ", ", quote(name)), [&] {
      GgufFile part = number == own ? given : parse_gguf(map_sibling(path, name));
      if (part.metadata.at("split.no") != number) part.metadata.refuse("split.no", message(number));
      if (number == 0) whole.metadata = std::move(part.metadata);
      whole.tensors.merge(part.tensors);
      if (!part.tensors.empty())
        fail("expected each tensor once, got ", quote(part.tensors.begin()->first), " twice");
    });
  }
  return whole;
}

} // namespace sartor::decoder
