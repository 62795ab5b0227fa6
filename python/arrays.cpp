#include "arrays.h"

#include "support/dtype/element.h"
#include "support/message.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

namespace sartor {
namespace {

using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

struct NumpyType {
  DType dtype;
  int number;
};

/// The types that NumPy has itself. Where C has two names for one, the first is NumPy's usual one.
constexpr NumpyType numpy_types[] = {
    {DType::float32, NPY_FLOAT32},     {DType::int64, NPY_INT64},
    {DType::int32, NPY_INT32},         {DType::boolean, NPY_BOOL},
    {DType::uint8, NPY_UINT8},         {DType::int8, NPY_INT8},
    {DType::float16, NPY_FLOAT16},     {DType::float64, NPY_FLOAT64},
    {DType::int16, NPY_INT16},         {DType::uint16, NPY_UINT16},
    {DType::uint32, NPY_UINT32},       {DType::uint64, NPY_UINT64},
    {DType::complex64, NPY_COMPLEX64}, {DType::int64, NPY_LONGLONG},
    {DType::uint64, NPY_ULONGLONG}};

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

/// DLPack lacks most non-native types, so their elements are passed as raw integers.
nb::dlpack::dtype dlpack_type(DType dtype) {
  return with_element_type(is_native(dtype) ? dtype : code_type(dtype),
                           []<typename T>(T) { return nb::dtype<T>(); });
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

std::optional<Array> plain_array(nb::handle value) {
  import_numpy();
  if (!PyArray_CheckExact(value.ptr())) return std::nullopt;
  auto *array = reinterpret_cast<PyArrayObject *>(value.ptr());
  const auto *type = std::ranges::find(numpy_types, PyArray_TYPE(array), &NumpyType::number);
  // An int48 differs from an int64 only by its metadata.
  if (type == std::end(numpy_types) || !PyArray_ISCARRAY_RO(array) ||
      PyDataType_METADATA(PyArray_DESCR(array)))
    return std::nullopt;
  const npy_intp *shape = PyArray_DIMS(array);
  return Array::view(type->dtype, {shape, shape + PyArray_NDIM(array)}, PyArray_DATA(array));
}

Array to_array(nb::handle value) {
  if (std::optional<Array> array = plain_array(value)) return std::move(*array);
  // An implicit conversion would make a temporary copy, and leave the view dangling.
  constexpr bool may_convert = false;
  DType dtype = to_dtype(value.attr("dtype"));
  auto codes = nb::cast<InputArray>(viewed_as(value, code_type(dtype)), may_convert);
  return Array::view(dtype, {codes.shape_ptr(), codes.shape_ptr() + codes.ndim()}, codes.data());
}

nb::object to_numpy(Array array) {
  import_numpy();
  DType dtype = array.dtype() == DType::int48 ? DType::int64 : array.dtype();
  const auto *type = std::ranges::find(numpy_types, dtype, &NumpyType::dtype);
  bool is_known = type != std::end(numpy_types);
  if (!is_known) type = std::ranges::find(numpy_types, code_type(dtype), &NumpyType::dtype);
  nb::object shared = nb::steal(PyArray_SimpleNewFromData(
      static_cast<int>(array.rank()), array.shape().data(), type->number, array.bytes()));
  if (!shared.is_valid()) throw nb::python_error();
  nb::capsule owner(new Array(std::move(array)),
                    [](void *kept) noexcept { delete static_cast<Array *>(kept); });
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject *>(shared.ptr()),
                            owner.release().ptr()) < 0)
    throw nb::python_error();
  return is_known ? shared : viewed_as(shared, dtype);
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
