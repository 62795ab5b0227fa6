// Lists the devices, and opens one by name. Every driver is registered here.
#include "runtime/device/device.h"

#include "runtime/device/cpu/machine.h"
#include "runtime/device/vulkan/device.h"

namespace sartor {

std::string_view hal::driver_of(std::string_view name) {
  return vulkan::is_gpu_name(name) ? "vulkan" : "";
}

hal::Device &hal::open_device(std::string_view name) {
  if (vulkan::is_gpu_name(name)) return vulkan::Device::open(name);
  fail("expected the device vulkan or vulkan:N, got ", quote(name));
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> all{{"cpu", "cpu", message(available_cpus(), " available")}};
  for (const char *feature :
       {"avx2", "avx512", "avxvnni", "avx512vnni", "amx", "neon", "dotprod", "bf16"})
    if (machine_has(feature)) all[0].features.emplace_back(feature);
  try {
    for (const vulkan::Adapter &adapter : vulkan::list_adapters()) all.push_back(adapter);
  } catch (const Error &error) {
    all.push_back({.name = "vulkan", .kind = "other", .problem = error.what()});
  }
  return all;
}

} // namespace sartor
