#include "arrays.h"

#include "base/element.h"
#include "base/message.h"

#include <nanobind/ndarray.h>

namespace sartor {
namespace {

using InputArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using OutputArray = nb::ndarray<nb::numpy>;

nb::dlpack::dtype dlpack_type(DType dtype) {
  return with_element_type(dtype, []<typename T>(T) { return nb::dtype<T>(); });
}

} // namespace

Array to_array(nb::handle value) {
  // A conversion would make a copy that dies before the view does.
  auto array = nb::cast<InputArray>(value, false);
  for (DType dtype : all_dtypes())
    if (dlpack_type(dtype) == array.dtype())
      return Array::view(dtype, {array.shape_ptr(), array.shape_ptr() + array.ndim()},
                         array.data());
  fail("the element type must be one of ", join(all_dtypes()), ", got another");
}

nb::object to_numpy(const Array &array) {
  nb::capsule owner(new Array(array),
                    [](void *kept) noexcept { delete static_cast<Array *>(kept); });
  std::vector<size_t> shape(array.shape().begin(), array.shape().end());
  return nb::cast(OutputArray(array.bytes(), shape.size(), shape.data(), owner, nullptr,
                              dlpack_type(array.dtype())));
}

} // namespace sartor
