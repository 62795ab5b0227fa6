#include "export/saved/details.h"

#include "graph/builder.h"
#include "support/message.h"

#include <nlohmann/json.hpp>

namespace sartor {

using Json = nlohmann::json;

std::optional<std::string> details_text(const Graph &graph) {
  Json list = Json::array();
  for (const std::string &function : graph.functions())
    for (const auto &[port, details] : details_of(graph.function(function)))
      list.push_back({{"function", function},
                      {"port", port},
                      {"image", details.image},
                      {"labels", details.labels},
                      {"usual_shape", details.usual_shape}});
  if (list.empty()) return std::nullopt;
  try {
    return list.dump();
  } catch (const Json::exception &error) {
    fail("expected names and labels in UTF-8, got: ", error.what());
  }
}

void read_details_text(const std::string &text, const Graph &graph) {
  try {
    for (const Json &entry : Json::parse(text))
      graph.function(entry.at("function"))
          .describe(entry.at("port"),
                    {entry.at("image"), entry.at("labels"), entry.at("usual_shape")});
  } catch (const Json::exception &error) {
    fail("expected a JSON list of the ports' details, got: ", error.what());
  }
}

} // namespace sartor
