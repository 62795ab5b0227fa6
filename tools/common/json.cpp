#include "common/commands.h"

#include <iostream>
#include <nlohmann/json.hpp>

namespace sartor::cli {

void print_json(const nlohmann::ordered_json &report) {
  // Names from a model need not be valid UTF-8.
  std::cout << report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
}

} // namespace sartor::cli
