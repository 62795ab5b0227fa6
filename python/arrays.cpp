#include "arrays.h"

#include "base/element.h"
#include "base/message.h"

#include <nanobind/ndarray.h>

namespace sartor {
namespace {

using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using OutputArray = nb::ndarray<nb::numpy>;

/// DLPack lacks most of the types that are not native, so those cross as their codes.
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

} // namespace

DType to_dtype(nb::handle value) {
  nb::object name = type_helpers().attr("dtype_name")(value);
  return parse_dtype(nb::str(name).c_str());
}

Array to_array(nb::handle value) {
  // A conversion would make a copy that dies before the view does.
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

} // namespace sartor
