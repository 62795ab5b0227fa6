#include "bindings.h"

#include "../arrays.h"
#include "memory_watch.h"
#include "runtime/memory/output_memory.h"
#include "support/io/digest.h"
#include "tensor_program.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace sartor {
namespace {

std::string_view bytes_at(uintptr_t address, size_t bytes) {
  return {reinterpret_cast<const char *>(address), bytes}; // NOLINT(performance-no-int-to-ptr)
}

void bind_tensor_program(nb::module_ &module) {
  nb::class_<OpenMp>(module, "OpenMp").def_static("linked_by", &OpenMp::linked_by);
  nb::class_<TensorProgram>(module, "TensorProgram")
      .def("__init__",
           [](TensorProgram *self, const Program &program, const nb::list &given,
              const nb::callable &dense_copy, const nb::callable &allocate) {
             std::vector<TensorProgram::Source> sources;
             for (nb::handle source : given)
               sources.push_back({nb::cast<size_t>(source[0]),
                                  nb::cast<std::vector<int64_t>>(source[1]), source[2]});
             new (self) TensorProgram(program, std::move(sources), dense_copy, allocate);
           })
      .def("run", &TensorProgram::run, nb::arg(), nb::arg(), nb::arg().none());
  nb::class_<OutputMemory>(module, "OutputMemory")
      .def(nb::init<>())
      .def("take", [](OutputMemory &memory, int64_t bytes) {
        std::shared_ptr<std::byte> block = memory.take(bytes);
        return to_numpy(Array::view(DType::uint8, {bytes}, block.get(), block));
      });
}

void bind_memory_watch(nb::module_ &module) {
  using Regions = std::vector<std::tuple<uintptr_t, size_t, bool>>;
  nb::class_<MemoryWatch>(module, "MemoryWatch")
      .def("__init__",
           [](MemoryWatch *self, const Regions &given) {
             std::vector<MemoryWatch::Region> regions;
             for (auto [address, bytes, is_mapped] : given)
               regions.push_back({bytes_at(address, bytes), is_mapped});
             new (self) MemoryWatch(std::move(regions));
           })
      .def("changed", &MemoryWatch::changed);
  module.attr("MAX_HASHED_BYTES") = MemoryWatch::max_hashed_bytes;
  module.def("hash_memory", [](uintptr_t address, size_t bytes) {
    Hash128 hash = hash128(bytes_at(address, bytes));
    return std::pair(hash[0], hash[1]);
  });
  module.def("borrow_memory",
             [](uintptr_t address, const std::string &dtype, const std::vector<int64_t> &shape) {
               return to_numpy(Array::view(parse_dtype(dtype), shape, bytes_at(address, 0).data()));
             });
}

} // namespace

void bind_torch_backend(nb::module_ &module) {
  bind_tensor_program(module);
  bind_memory_watch(module);
  module.def("set_leak_warnings", nb::set_leak_warnings);
}

} // namespace sartor
