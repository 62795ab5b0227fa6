#include "runtime/device/vulkan/loader.h"

#include "support/message.h"
#include "support/platform/fork_safety.h"

#include <dlfcn.h>

namespace sartor::vulkan {
namespace {

constexpr const char *library_name = "libvulkan.so.1";
constexpr uint64_t never = UINT64_MAX;
std::atomic<uint64_t> opening_depth = never;

Functions open_loader() {
  void *library = dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
  if (!library) fail("expected the Vulkan loader ", library_name, ", got none: ", dlerror());
  Functions functions{};
  functions.find =
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(library, "vkGetInstanceProcAddr"));
  if (!functions.find) fail("expected the Vulkan loader, got a ", library_name, " that is none");

  auto application = structure<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "Sartor";
  application.apiVersion = VK_API_VERSION_1_3;
  auto request = structure<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  request.pApplicationInfo = &application;
  auto create = reinterpret_cast<PFN_vkCreateInstance>(functions.find(nullptr, "vkCreateInstance"));
  VkResult result = create(&request, nullptr, &functions.instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
    fail("expected a Vulkan driver, got none: install the GPU's, or name it in VK_ICD_FILENAMES");
  check(result, "start");
  opening_depth = fork_depth();

  auto find = [&](const char *name) {
    PFN_vkVoidFunction address = functions.find(functions.instance, name);
    if (!address) fail("expected a Vulkan loader of version 1.2, got one without ", name);
    return address;
  };
#define SARTOR_FIND(name) functions.name = reinterpret_cast<PFN_vk##name>(find("vk" #name));
  SARTOR_VULKAN_FUNCTIONS(SARTOR_FIND)
#undef SARTOR_FIND
  return functions;
}

} // namespace

bool is_forked() { return opening_depth != never && opening_depth != fork_depth(); }

const Functions &vk() {
  if (is_forked())
    fail("expected the process that started Vulkan, got a forked child: start a new process "
         "instead");
  static const Functions functions = open_loader();
  return functions;
}

void check(VkResult result, std::string_view action) {
  if (result >= VK_SUCCESS) return;
  std::string cause = message("error ", static_cast<int>(result));
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY) cause = "the host has too little memory";
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY) cause = "the device has too little memory";
  if (result == VK_ERROR_DEVICE_LOST)
    cause = "the device was lost, and with it its programs: compile or load them again";
  fail("Vulkan could not ", action, ": ", cause);
}

} // namespace sartor::vulkan
