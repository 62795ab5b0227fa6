#include "analysis/profile/trace.h"

#include "support/io/atomic_file.h"

#include <nlohmann/json.hpp>

namespace sartor::analysis {

constexpr int max_traced_runs = 10;
constexpr size_t max_events = 1 << 18;

double Trace::microseconds_ago(double seconds) const {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start_)
             .count() -
         seconds * 1e6;
}

void Trace::add_launch(const LaunchRecord &launch) {
  if (runs_ == max_traced_runs || events_.size() >= max_events) return;
  double start = microseconds_ago(launch.seconds);
  events_.push_back({std::string(launch.label), start, launch.seconds * 1e6, launch.operations,
                     launch.traffic_bytes});
}

void Trace::add_run(double seconds) {
  if (runs_ < max_traced_runs)
    events_.push_back(
        {"run " + std::to_string(++runs_), microseconds_ago(seconds), seconds * 1e6, 0, 0, true});
}

void Trace::write(const std::filesystem::path &path) const {
  auto events = nlohmann::ordered_json::array();
  for (const Event &event : events_) {
    events.push_back({{"name", event.name},
                      {"cat", event.is_run ? "run" : "kernel"},
                      {"ph", "X"},
                      {"ts", event.start},
                      {"dur", event.microseconds},
                      {"pid", 1},
                      {"tid", event.is_run ? 1 : 2}});
    if (!event.is_run)
      events.back()["args"] = {{"operations", event.operations}, {"bytes", event.bytes}};
  }
  std::string text = nlohmann::ordered_json{{"traceEvents", events}}.dump(
      -1, ' ', false, nlohmann::json::error_handler_t::replace);
  AtomicFile(path).write([&](std::ostream &file) { file << text << '\n'; }).commit();
}

} // namespace sartor::analysis
