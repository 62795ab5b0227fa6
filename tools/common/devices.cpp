#include "common/commands.h"

#include "support/message.h"

#include <iostream>
#include <nlohmann/json.hpp>

namespace sartor::cli {

void print_devices(bool as_json) {
  auto listed = nlohmann::ordered_json::array();
  for (const DeviceInfo &device : devices()) {
    listed.push_back({{"name", device.name},
                      {"kind", device.kind},
                      {"model", device.model},
                      {"driver", device.driver},
                      {"memory_bytes", device.memory_bytes},
                      {"features", device.features},
                      {"problem", device.problem},
                      {"warning", device.warning}});
    if (as_json) continue;
    std::cout << device.name << (device.model.empty() ? "" : "  ") << device.model;
    if (!device.driver.empty())
      std::cout << " (" << device.kind << ", " << (device.memory_bytes >> 20) << " MiB, "
                << device.driver << ')';
    std::cout << '\n';
    for (const auto &[heading, text] : {std::pair{"features", join(device.features, " ")},
                                        {"unusable", device.problem},
                                        {"warning", device.warning}})
      if (!text.empty()) std::cout << "  " << heading << ": " << text << '\n';
  }
  if (as_json) print_json({{"devices", listed}});
}

} // namespace sartor::cli
