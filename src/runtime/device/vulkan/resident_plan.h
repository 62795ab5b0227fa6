// Loads a plan's shaders and constants onto a GPU.
#pragma once

#include "runtime/device/vulkan/device.h"
#include "runtime/plan_generated.h"

namespace sartor::vulkan {

/// The pipelines and the constants of a plan, on its device.
class ResidentPlan final : public hal::DevicePlan {
public:
  ResidentPlan(const plan::Plan &plan, const std::byte *constants, Device &device);

  std::unique_ptr<hal::Stream> make_stream() const override;

  VkPipeline pipeline(int shader) const { return pipelines_[shader].get(); }
  std::byte *constant(int buffer) const { return constants_[buffer].get(); }

  Device &device;

private:
  void add_pipeline(const plan::Shader &shader);

  std::vector<std::shared_ptr<std::remove_pointer_t<VkPipeline>>> pipelines_;
  std::vector<std::shared_ptr<std::byte>> constants_;
};

} // namespace sartor::vulkan
