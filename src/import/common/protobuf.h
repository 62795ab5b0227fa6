// A checked reader of the protobuf wire format, built on protozero.
#pragma once

#include "support/message.h"
#include "support/shape/shape.h"

#include <protozero/pbf_reader.hpp>

namespace sartor {

/// Iterates over a message's fields. protozero only asserts wire types, so this class checks them
/// and throws. `format` names the file format in errors.
template <const std::string_view &format>
class ProtoField {
public:
  /// `message` must outlive this object, and the views that `bytes` returns.
  explicit ProtoField(std::string_view message) : reader_(message.data(), message.size()) {}

  /// Moves to the next field, and skips the current one if it was not read. False at the end. Each
  /// field may be read once. Malformed data may also throw a `protozero::exception`.
  bool next() {
    if (is_unread_) skip();
    is_unread_ = reader_.next();
    number_ = reader_.tag();
    return is_unread_;
  }
  uint32_t number() const { return number_; }

  int64_t integer() { return expect(Wire::varint).get_int64(); }
  float real() { return expect(Wire::fixed32).get_float(); }
  double wide_real() { return expect(Wire::fixed64).get_double(); }
  std::string text() { return std::string(bytes()); }

  std::string_view bytes() {
    protozero::data_view rest = expect(Wire::length_delimited).data();
    const char *start = rest.data();
    const char *end = start + rest.size();
    uint64_t length = protozero::decode_varint(&start, end);
    if (length > static_cast<uint64_t>(end - start))
      fail("the file is cut short or is no ", format, ": expected ", length, " bytes in field ",
           number(), ", got ", end - start);
    // protozero reads lengths as 32 bits, which a file past 4 GB would wrap.
    reader_ = {start + length, static_cast<size_t>(end - start) - length};
    return {start, length};
  }

  // A repeated field comes packed, or one element at a time.
  void append(Ints &list) {
    if (reader_.wire_type() != Wire::length_delimited) return list.push_back(integer());
    for (int64_t value : expect(Wire::length_delimited).get_packed_int64()) list.push_back(value);
  }

  template <typename Real>
  void append_reals(std::vector<double> &list) {
    if (reader_.wire_type() != Wire::length_delimited)
      return list.push_back(sizeof(Real) == 4 ? real() : wide_real());
    std::string_view packed = bytes();
    for (Real value; packed.size() >= sizeof(Real); packed.remove_prefix(sizeof(Real))) {
      packed.copy(reinterpret_cast<char *>(&value), sizeof(Real));
      list.push_back(value);
    }
  }

private:
  using Wire = protozero::pbf_wire_type;

  protozero::pbf_reader &expect(Wire type) {
    if (reader_.wire_type() != type)
      fail("the file is damaged or is no ", format, ": expected wire type ", static_cast<int>(type),
           " in field ", number(), ", got ", static_cast<int>(reader_.wire_type()));
    is_unread_ = false;
    return reader_;
  }

  void skip() {
    if (reader_.wire_type() == Wire::length_delimited)
      bytes();
    else
      reader_.skip();
  }

  protozero::pbf_reader reader_;
  uint32_t number_ = 0;
  bool is_unread_ = false;
};

} // namespace sartor
