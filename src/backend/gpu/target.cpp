#include "backend/gpu/target.h"

#include "graph/rules.h"

namespace sartor::codegen::gpu {
namespace {

constexpr int max_threads = 256, max_shared_bytes = 32 << 10;
constexpr int min_subgroup = 8;
// What `Memory::allocate` may add.
constexpr int64_t padding_bytes = 256;

} // namespace

Target Target::named(const std::string &name) {
  expect_choice("gpu", name, {"native", "portable", "portable+matrices"});
  Target target{{"int8", "int16", "float16", "float64", std::string(vulkan::ieee_feature),
                 std::string(vulkan::subgroups_feature)},
                max_threads,
                max_shared_bytes,
                (1 << 30) - padding_bytes};
  if (name == "portable") return target;
  target.matrix = {16, 16, 16};
  target.subgroup_size = 32;
  target.features.push_back(target.matrix->feature());
  target.features.push_back(vulkan::subgroup_feature(target.subgroup_size));
  return target;
}

Target Target::of(const vulkan::Description &device) {
  Target target{device.features, device.threads >= max_threads ? max_threads : max_threads / 2,
                std::min(device.shared_bytes, max_shared_bytes),
                std::min(device.allocation_bytes - padding_bytes, vulkan::max_tensor_bytes),
                device.kind == "software"};
  if (!device.matrices.empty() && target.shared_bytes == max_shared_bytes &&
      device.subgroup_size >= min_subgroup && 4 * device.subgroup_size <= target.threads) {
    target.matrix = device.matrices[0];
    target.subgroup_size = device.subgroup_size;
  }
  return target;
}

std::string Target::str() const {
  return message("vulkan ", features, " ", threads, " ", shared_bytes, " ", tensor_bytes, " ",
                 divides_exactly, " ", matrix ? matrix->feature() : "");
}

} // namespace sartor::codegen::gpu
