// Loads a plan's shaders and constants onto a GPU.
#pragma once

#include "runtime/device/vulkan/device.h"
#include "runtime/plan_generated.h"

namespace sartor::vulkan {

/// The pipelines and the constants of a plan, on its device.
class ResidentPlan final : public hal::DevicePlan {
public:
  /// See `hal::Device::load`.
  ResidentPlan(const plan::Plan &plan, std::span<const SharedBytes> on_host, Device &device);

  std::unique_ptr<hal::Stream> make_stream() const override;

  VkPipeline pipeline(int shader) const { return pipelines_[shader].get(); }
  /// The device address of a constant, by its index in `Plan.buffers`; null for one on the host.
  std::byte *constant(int buffer) const { return constants_[buffer].bytes(); }

  Device &device;

private:
  void add_pipeline(const plan::Shader &shader);
  void add_constants(const plan::Plan &plan, std::span<const SharedBytes> on_host);

  std::vector<std::shared_ptr<std::remove_pointer_t<VkPipeline>>> pipelines_;
  /// For each buffer. The addresses are on the device.
  std::vector<SharedBytes> constants_;
};

} // namespace sartor::vulkan
