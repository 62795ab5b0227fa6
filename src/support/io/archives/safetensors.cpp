#include "support/io/archives/safetensors.h"

#include "support/integer.h"
#include "support/io/file_kind.h"
#include "support/io/stored_array.h"

#include <nlohmann/json.hpp>
#include <ostream>

namespace sartor {
namespace {

using Json = nlohmann::json;

constexpr std::string_view metadata_key = "__metadata__";
constexpr size_t length_bytes = sizeof(uint64_t);

constexpr std::pair<std::string_view, std::string_view> type_names[] = {
    {"BOOL", "bool"},
    {"I8", "int8"},
    {"I16", "int16"},
    {"I32", "int32"},
    {"I64", "int64"},
    {"U8", "uint8"},
    {"U16", "uint16"},
    {"U32", "uint32"},
    {"U64", "uint64"},
    {"F16", "float16"},
    {"BF16", "bfloat16"},
    {"F32", "float32"},
    {"F64", "float64"},
    {"C64", "complex64"},
    {"F8_E4M3", "float8_e4m3fn"},
    {"F8_E4M3FNUZ", "float8_e4m3fnuz"},
    {"F8_E5M2", "float8_e5m2"},
    {"F8_E5M2FNUZ", "float8_e5m2fnuz"},
    {"F8_E8M0", "float8_e8m0fnu"},
};

[[noreturn]] void refuse_type(const std::string &got) {
  fail("the element type must be one of ", join(std::views::keys(type_names)), ", got ", got);
}

DType type_named(const std::string &code) {
  for (auto [stored, name] : type_names)
    if (stored == code) return parse_dtype(name);
  refuse_type(quote(code.substr(0, 100)));
}

std::string_view code_of(DType dtype) {
  for (auto [stored, name] : type_names)
    if (name == dtype_name(dtype)) return stored;
  refuse_type(to_text(dtype));
}

/// Each level of nesting costs the JSON parser far more memory than the byte that opens it.
void expect_shallow(std::string_view text) {
  constexpr int64_t max_depth = 8;
  int64_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"')
      in_string = !in_string;
    else if (in_string)
      i += c == '\\' ? 1 : 0;
    else if (c == ']' || c == '}')
      --depth;
    else if ((c == '[' || c == '{') && ++depth > max_depth)
      fail("a .safetensors header may nest ", max_depth, " deep, got more");
  }
}

std::string_view header_text(std::string_view bytes) {
  FileKind kind = file_kind(bytes);
  if (kind != FileKind::safetensors && (bytes.size() <= length_bytes || bytes[length_bytes] != '{'))
    fail("expected a .safetensors file, got ", describe_file(bytes));
  uint64_t length = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char *>(&length), length_bytes));
  if (length > max_safetensors_header)
    fail("a .safetensors header may have ", max_safetensors_header, " bytes at most, got ", length);
  if (length > bytes.size())
    fail("expected a .safetensors header of ", length, " bytes, got ", bytes.size());
  return bytes.substr(0, length);
}

Json parse_header(std::string_view text) {
  expect_shallow(text);
  Json header = Json::parse(text, nullptr, false);
  if (!header.is_object())
    fail("expected a JSON object as the .safetensors header, got ", quote(text.substr(0, 100)));
  return header;
}

const Json &member(const Json &record, const char *key, Json::value_t type) {
  auto found = record.find(key);
  if (found == record.end() || found->type() != type)
    fail("expected ", key, " as a JSON ", Json(type).type_name(), ", got ",
         found == record.end() ? "none" : found->type_name());
  return *found;
}

Ints sizes_in(const Json &record, const char *key) {
  Ints sizes;
  for (const Json &size : member(record, key, Json::value_t::array)) {
    if (!size.is_number_unsigned() || size.get<uint64_t>() > INT64_MAX)
      fail(key, " must hold whole numbers from 0, got ",
           size.is_number() ? size.dump() : size.type_name());
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

struct Record {
  std::string name;
  DType dtype;
  Ints shape;
  /// Where its bytes start and end, counted from the end of the header.
  Ints offsets;
};

Record parse_record(const std::string &name, const Json &json) {
  Record record{name, type_named(member(json, "dtype", Json::value_t::string).get<std::string>()),
                sizes_in(json, "shape"), sizes_in(json, "data_offsets")};
  if (record.offsets.size() != 2)
    fail("data_offsets must have 2 entries, got ", record.offsets.size());
  return record;
}

} // namespace

NamedArrays parse_safetensors(const SharedBytes &file) {
  std::string_view text = header_text(file.view);
  std::string_view data = file.view.substr(length_bytes + text.size());
  Json header = parse_header(text);
  std::vector<Record> records;
  for (const auto &[name, json] : header.get_ref<const Json::object_t &>())
    if (name != metadata_key)
      records.push_back(in_context(quote(name), [&] { return parse_record(name, json); }));
  std::ranges::stable_sort(records, {}, &Record::offsets);

  // The format allows no gap and no overlap, so a small file cannot stand for many large arrays.
  std::vector<NamedArrays::Entry> arrays;
  int64_t next = 0;
  for (const Record &record : records)
    in_context(quote(record.name), [&] {
      int64_t size = stored_size(record.dtype, record.shape);
      Ints expected{next, checked_add(next, size)};
      if (record.offsets != expected)
        fail("expected the data_offsets ", expected, " for ", record.dtype, record.shape, ", got ",
             record.offsets);
      arrays.emplace_back(record.name, stored_array(record.dtype, record.shape,
                                                    {data.substr(next, size), file.owner}));
      next += size;
    });
  if (next != std::ssize(data)) fail("expected ", next, " bytes of elements, got ", data.size());
  return NamedArrays::from(std::move(arrays));
}

Metadata safetensors_metadata(std::string_view file) {
  Json entries = parse_header(header_text(file))[metadata_key];
  Metadata metadata;
  for (const auto &[key, value] : entries.items())
    if (value.is_string()) metadata[key] = value.get<std::string>();
  return metadata;
}

void write_safetensors(std::ostream &file, const NamedArrays &arrays, const Metadata &metadata) {
  // With the widest types first, every array is aligned and can be mapped.
  std::vector<NamedArrays::Entry> ordered(arrays.begin(), arrays.end());
  std::ranges::stable_sort(ordered, std::greater(),
                           [](const auto &entry) { return dtype_size(entry.second.dtype()); });
  Json header = Json::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  int64_t next = 0;
  for (const auto &[name, array] : ordered) {
    if (name == metadata_key) fail("expected a name that the format leaves free, got ", name);
    header[name] = {{"dtype", in_context(quote(name), [&] { return code_of(array.dtype()); })},
                    {"shape", array.shape()},
                    {"data_offsets", Ints{next, next + array.byte_size()}}};
    next += array.byte_size();
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error &error) {
    fail("expected names in UTF-8, got: ", error.what());
  }
  uint64_t length = round_up(text.size(), length_bytes);
  if (length > max_safetensors_header)
    fail("a .safetensors header may have ", max_safetensors_header, " bytes at most, got ", length);
  text.resize(length, ' ');
  file.write(reinterpret_cast<const char *>(&length), length_bytes) << text;
  for (const auto &[name, array] : ordered)
    file.write(reinterpret_cast<const char *>(array.bytes()), array.byte_size());
}

} // namespace sartor
