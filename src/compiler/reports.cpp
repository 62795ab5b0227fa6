#include "compiler/reports.h"

#include "support/io/atomic_file.h"
#include "support/message.h"
#include "support/shape/shape.h"

#include <list>
#include <nlohmann/json.hpp>

namespace sartor {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char *graph_file = "model.mlir", *report_file = "report.json";

Json as_json(const std::vector<Violation> &violations) {
  Json list = Json::array();
  for (const Violation &v : violations)
    list.push_back({{"kind", v.kind},
                    {"node", v.node},
                    {"op", v.op},
                    {"rule", v.rule},
                    {"limit", v.limit},
                    {"actual", v.actual},
                    {"advice", v.advice},
                    {"message", v.str()}});
  return list;
}

Json as_json(const std::vector<Port> &ports) {
  Json list = Json::array();
  for (const Port &port : ports)
    list.push_back({{"name", port.name},
                    {"dtype", dtype_name(port.type.dtype)},
                    {"shape", evaluate(port.type.shape, {})}});
  return list;
}

std::string as_text(const Json &report) {
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

int64_t offloaded(const Partition &partition) {
  int64_t total = 0;
  for (const Region &region : partition.regions) total += region.multiply_adds;
  return total;
}

} // namespace

std::string json_of(const CheckReport &report) {
  return as_text({{"target", report.target},
                  {"ok", report.violations.empty()},
                  {"operators", report.operators},
                  {"violations", as_json(report.violations)},
                  {"notes", report.notes}});
}

int64_t Partition::multiply_adds() const {
  int64_t total = offloaded(*this);
  for (const CpuNode &node : cpu_nodes) total += node.multiply_adds;
  return total;
}

double Partition::offloaded_share() const {
  if (multiply_adds() == 0) return cpu_nodes.empty() && !regions.empty() ? 1 : 0;
  return static_cast<double>(offloaded(*this)) / static_cast<double>(multiply_adds());
}

std::string Partition::json() const {
  Json parts = Json::array(), rest = Json::array();
  for (const Region &region : regions)
    parts.push_back({{"name", region.name},
                     {"file", region.name + ".tosa"},
                     {"operators", region.operators},
                     {"multiply_adds", region.multiply_adds},
                     {"input_bytes", region.input_bytes},
                     {"output_bytes", region.output_bytes},
                     {"inputs", as_json(region.inputs)},
                     {"outputs", as_json(region.outputs)},
                     {"nodes", region.nodes}});
  for (const CpuNode &node : cpu_nodes)
    rest.push_back({{"node", node.node},
                    {"multiply_adds", node.multiply_adds},
                    {"reasons", as_json(node.reasons)}});
  return as_text({{"target", target},
                  {"graph", graph_file},
                  {"multiply_adds", multiply_adds()},
                  {"offloaded_share", offloaded_share()},
                  {"regions", parts},
                  {"cpu_nodes", rest}});
}

std::vector<std::filesystem::path> Partition::save(const std::filesystem::path &folder) const {
  make_folder(folder);
  std::vector<std::filesystem::path> files;
  std::list<AtomicFile> pending;
  for (const Region &region : regions)
    pending.emplace_back(files.emplace_back(folder / (region.name + ".tosa")))
        .write(bytes_of(region.module));
  pending.emplace_back(files.emplace_back(folder / report_file)).write(json());
  expect_replaceable(joined(files, std::vector{folder / graph_file}), files.back(),
                     "offloaded_share");
  files = joined(files, export_graph(graph, "mlir", folder / graph_file));
  std::vector<std::filesystem::path> stale =
      listed_files(folder / report_file, "region_", regions.size(), ".tosa");
  for (AtomicFile &output : pending) output.commit();
  for (std::error_code failed; const std::filesystem::path &file : stale)
    std::filesystem::remove(file, failed);
  return files;
}

} // namespace sartor
