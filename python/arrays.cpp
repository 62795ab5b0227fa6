#include "arrays.h"

#include "support/dtype/element.h"
#include "support/message.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

namespace sartor {
namespace {

using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using OutputArray = nb::ndarray<nb::numpy>;

/// DLPack lacks most non-native types, so their elements are passed as raw integers.
nb::dlpack::dtype dlpack_type(DType dtype) {
  return with_element_type(is_native(dtype) ? dtype : code_type(dtype),
                           []<typename T>(T) { return nb::dtype<T>(); });
}

Array borrowed(const InputArray &array, DType dtype) {
  return Array::view(dtype, {array.shape_ptr(), array.shape_ptr() + array.ndim()}, array.data());
}

nb::module_ type_helpers() { return nb::module_::import_("sartor._types"); }

nb::object viewed_as(nb::handle array, DType dtype) {
  return array.attr("view")(type_helpers().attr("numpy_dtype")(to_text(dtype).c_str()));
}

/// The numbers are those of `DLDataTypeCode` in dlpack.h.
std::optional<DType> dlpack_float_type(nb::dlpack::dtype type) {
  static const std::map<int, DType> by_code{
      {4, DType::bfloat16},     {10, DType::float8_e4m3fn},   {11, DType::float8_e4m3fnuz},
      {12, DType::float8_e5m2}, {13, DType::float8_e5m2fnuz}, {14, DType::float8_e8m0fnu}};
  auto entry = by_code.find(type.code);
  if (entry == by_code.end() || type.bits != dtype_bits(entry->second) || type.lanes != 1)
    return std::nullopt;
  return entry->second;
}

PortValue to_value(nb::handle value) {
  if (value.is_none()) return {};
  if (!nb::isinstance<nb::list>(value)) return to_array(value);
  std::vector<Array> arrays;
  for (nb::handle element : value) arrays.push_back(to_array(element));
  return arrays;
}

} // namespace

DType to_dtype(nb::handle value) {
  nb::object name = type_helpers().attr("dtype_name")(value);
  return parse_dtype(nb::str(name).c_str());
}

Array to_array(nb::handle value) {
  // An implicit conversion would make a temporary copy, and leave the view dangling.
  constexpr bool may_convert = false;
  // An int48 differs from an int64 only by its metadata.
  bool is_plain = value.attr("dtype").attr("metadata").is_none();
  if (InputArray array; is_plain && nb::try_cast(value, array, may_convert))
    for (DType dtype : all_dtypes())
      if (is_native(dtype) && dlpack_type(dtype) == array.dtype()) return borrowed(array, dtype);
  DType dtype = to_dtype(value.attr("dtype"));
  return borrowed(nb::cast<InputArray>(viewed_as(value, code_type(dtype)), may_convert), dtype);
}

nb::object to_numpy(const Array &array) {
  nb::capsule owner(new Array(array),
                    [](void *kept) noexcept { delete static_cast<Array *>(kept); });
  std::vector<size_t> shape(array.shape().begin(), array.shape().end());
  DType dtype = array.dtype() == DType::int48 ? DType::int64 : array.dtype();
  nb::object shared = nb::cast(
      OutputArray(array.bytes(), shape.size(), shape.data(), owner, nullptr, dlpack_type(dtype)));
  return is_native(dtype) ? shared : viewed_as(shared, dtype);
}

nb::object from_dlpack(nb::handle value) {
  using Foreign = nb::ndarray<nb::ro, nb::device::cpu>;
  Foreign array;
  std::optional<DType> dtype =
      nb::try_cast(value, array, false) ? dlpack_float_type(array.dtype()) : std::nullopt;
  if (!dtype) return nb::none();
  nb::capsule owner(new Foreign(array),
                    [](void *kept) noexcept { delete static_cast<Foreign *>(kept); });
  std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  nb::ndarray<nb::numpy, nb::ro> codes(array.data(), shape.size(), shape.data(), owner,
                                       array.stride_ptr(), dlpack_type(*dtype));
  return viewed_as(nb::cast(codes), *dtype);
}

/// nanobind's casters refuse None inside a pair, so the list is taken apart here.
NamedValues to_values(const nb::list &pairs) {
  NamedValues values;
  for (nb::handle pair : pairs)
    values.emplace_back(nb::cast<std::string>(pair[0]), to_value(pair[1]));
  return values;
}

NamedArrays to_arrays(const nb::list &pairs, std::string_view what) {
  NamedArrays arrays;
  for (const auto &[name, value] : to_values(pairs)) {
    const auto *array = std::get_if<Array>(&value);
    if (!array) fail(what, " ", quote(name), ": expected an array, got a list or None");
    arrays.set(name, *array);
  }
  return arrays;
}

} // namespace sartor
