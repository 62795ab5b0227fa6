#include "import/coreml/format/weights.h"

#include "support/dtype/bit_stream.h"
#include "support/io/file_kind.h"
#include "support/io/stored_array.h"
#include "support/message.h"

#include <cstring>

namespace sartor::coreml {
namespace {

/// The size of the header and of each record. Older writers left the unused bytes uninitialised.
constexpr int64_t record_bytes = 64;

struct Header {
  uint32_t count, version;
};

struct Record {
  uint32_t sentinel, element_type;
  uint64_t size, offset;
};

template <typename T>
T read_at(std::string_view file, int64_t offset) {
  T value{};
  std::memcpy(&value, file.data() + offset, sizeof(T));
  return value;
}

} // namespace

Array stored_elements(const SharedBytes &bytes, const Type &type) {
  const ElementType &element = *type.element;
  const Ints &shape = constant_shape(type);
  if (element.bits < 8) return unpacked(bytes, element.bits, element.dtype, shape);
  if (element.dtype == DType::boolean) return stored_array(element.dtype, shape, bytes);
  return Array::view(element.dtype, shape, bytes.view.data(), bytes.owner);
}

Array read_blob(const SharedBytes &file, int64_t offset, const Type &type) {
  constexpr uint32_t version = 2, sentinel = 0xDEADBEEF;
  const Ints &shape = constant_shape(type);
  int64_t length = std::ssize(file.view);
  if (length < record_bytes)
    fail("the weight file is cut short: expected a header of ", record_bytes, " bytes, got ",
         length);
  if (uint32_t actual = read_at<Header>(file.view, 0).version; actual != version)
    fail("expected a weight file of version ", version, ", got ",
         file_kind(file.view) != FileKind::unknown ? describe_file(file.view)
                                                   : message("version ", actual));
  if (offset < record_bytes || offset > length - record_bytes)
    fail("the weight file is cut short, or the blob's offset is wrong: expected an offset from ",
         record_bytes, " to ", length - record_bytes, " in its ", length, " bytes, got ", offset);
  auto record = read_at<Record>(file.view, offset);
  if (record.sentinel != sentinel)
    fail("the blob's offset is wrong: expected a record at offset ", offset, ", got other bytes");
  if (record.element_type != type.element->blob_number || type.element->blob_number == 0)
    fail("expected a blob of ", type.element->name, " (number ", type.element->blob_number,
         ") at offset ", offset, ", got number ", record.element_type);
  if (int64_t size = packed_size(shape, type.element->bits); std::cmp_not_equal(size, record.size))
    fail("expected ", size, " bytes for ", type, " in the blob at offset ", offset, ", got ",
         record.size);
  if (record.offset > file.view.size() || record.size > file.view.size() - record.offset)
    fail("the weight file is cut short: expected ", record.size, " bytes from offset ",
         record.offset, ", got a file of ", length);
  return stored_elements({file.view.substr(record.offset, record.size), file.owner}, type);
}

} // namespace sartor::coreml
