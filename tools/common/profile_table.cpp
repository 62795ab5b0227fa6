#include "common/profile_table.h"

#include "support/message.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>

namespace sartor::cli {
namespace {

constexpr size_t max_listed_kernels = 20, max_limiting_kernels = 8;
constexpr int column_width = 8, number_columns = 5;
constexpr size_t max_name_length = 120 - number_columns * column_width - 2;

/// One kernel, or all those of one kind.
struct ProfileRow {
  std::string name;
  double milliseconds = 0;
  /// In millions of operations and of bytes, which a division by milliseconds turns into rates.
  double operations = 0, traffic = 0;
  int kernels = 0;

  void add(const nlohmann::ordered_json &kernel) {
    auto time = kernel["median_ms"].get<double>();
    milliseconds += time;
    operations += time * kernel["gflops"].get<double>();
    traffic += time * kernel["gigabytes_per_second"].get<double>();
    ++kernels;
  }
};

/// Replaces the middle of a longer text by "...", and never cuts within a UTF-8 character.
std::string without_middle(const std::string &text, size_t length) {
  if (text.size() <= length) return text;
  auto continues = [&](size_t at) { return (text[at] & 0xc0) == 0x80; };
  // The end of a node's name, with its op, says the most.
  size_t head = (length - 3) / 4, tail = text.size() - (length - 3 - head);
  while (head > 0 && continues(head)) --head;
  while (tail < text.size() && continues(tail)) ++tail;
  return message(text.substr(0, head), "...", text.substr(tail));
}

std::string arithmetic_suffix(const nlohmann::ordered_json &kernel) {
  auto arithmetic = kernel["arithmetic"].get<std::string>();
  return arithmetic.empty() ? "" : " in " + arithmetic;
}

std::string kind_of_kernel(const nlohmann::ordered_json &kernel) {
  auto method = kernel["method"].get<std::string>();
  return (method.empty() ? "unknown" : method) + arithmetic_suffix(kernel);
}

/// The method, the result's type, and as many of the nodes as fit.
std::string short_label(const nlohmann::ordered_json &kernel) {
  constexpr size_t min_node_length = 16;
  auto method = kernel["method"].get<std::string>(), result = kernel["result"].get<std::string>();
  auto nodes = kernel["nodes"].get<std::vector<std::string>>();
  std::string label = method.empty() ? ""
                                     : message(method, result.empty() ? "" : " ", result,
                                               arithmetic_suffix(kernel), ": ");
  auto more_after = [&](size_t shown) {
    return shown < nodes.size() ? message(" +", nodes.size() - shown) : "";
  };
  size_t shown = 0;
  for (; shown < nodes.size(); ++shown) {
    size_t used = label.size() + more_after(shown + 1).size();
    if (shown == 0)
      label += without_middle(nodes[0], std::max(max_name_length, used + min_node_length) - used);
    else if (used + 2 + nodes[shown].size() <= max_name_length)
      label += ", " + nodes[shown];
    else
      break;
  }
  return without_middle(label + more_after(shown), max_name_length);
}

void print_cell(const auto &value, int decimals = 0) {
  std::cout << ' ' << std::setw(column_width - 1) << std::setprecision(decimals) << value;
}

/// Prints the `limit` costliest rows. `peak_gflops` is 0 if it is unknown.
void print_profile_rows(std::string_view title, std::vector<ProfileRow> rows, size_t limit,
                        double peak_gflops) {
  std::ranges::stable_sort(rows, std::greater(), &ProfileRow::milliseconds);
  auto ratio = [](double a, double b) { return b > 0 ? a / b : 0; };
  auto percent = [&](double a, double b) { return message(std::lround(ratio(a, b) * 100), "%"); };
  double total = 0, unlisted = 0;
  for (const ProfileRow &row : rows) total += row.milliseconds;
  for (const char *heading : {"ms", "of all", "GFLOP/s", "GB/s", "of peak"}) print_cell(heading);
  std::cout << "  " << title << '\n' << std::fixed;
  for (const ProfileRow &row : rows | std::views::take(limit)) {
    double gflops = ratio(row.operations, row.milliseconds);
    print_cell(row.milliseconds, row.milliseconds < 1000 ? 3 : 0);
    print_cell(percent(row.milliseconds, total));
    print_cell(gflops, gflops < 10000 ? 1 : 0);
    print_cell(ratio(row.traffic, row.milliseconds), 1);
    print_cell(peak_gflops > 0 ? percent(gflops, peak_gflops) : "");
    std::cout << "  " << row.name << '\n';
  }
  if (rows.size() > limit) {
    for (const ProfileRow &row : rows | std::views::drop(limit)) unlisted += row.milliseconds;
    print_cell(unlisted, unlisted < 1000 ? 3 : 0);
    print_cell(percent(unlisted, total));
    std::cout << std::string((number_columns - 2) * column_width + 2, ' ') << rows.size() - limit
              << " more, which --json lists\n";
  }
  std::cout << '\n';
}

/// Simulated kernels of one method, result and division, as a model's layers often are.
struct LimitingKernels {
  const nlohmann::ordered_json *first = nullptr;
  double one_thread_ms = 0, ms = 0, lost_ms = 0;
  int count = 0;
};

void print_limiting_kernels(const nlohmann::ordered_json &run) {
  std::map<std::string, LimitingKernels> by_shape;
  for (const auto &kernel : run["kernels"]) {
    LimitingKernels &alike =
        by_shape[message(kind_of_kernel(kernel), kernel["result"].dump(), " ",
                         kernel["work_items"].dump(), " ", kernel["threads"].dump())];
    if (alike.count++ == 0) alike.first = &kernel;
    alike.one_thread_ms += kernel["one_thread_ms"].get<double>();
    alike.ms += kernel["simulated_ms"].get<double>();
    alike.lost_ms += kernel["lost_ms"].get<double>();
  }
  std::vector<LimitingKernels> rows;
  rows.reserve(by_shape.size());
  for (const auto &[shape, alike] : by_shape) rows.push_back(alike);
  std::ranges::stable_sort(rows, std::greater(), &LimitingKernels::lost_ms);

  std::cout << '\n';
  for (const char *heading : {"ms lost", "speedup", "items", "threads", "kernels"})
    print_cell(heading);
  std::cout << "  what limits " << run["threads"] << " simulated threads\n";
  for (const LimitingKernels &row : rows | std::views::take(max_limiting_kernels)) {
    print_cell(row.lost_ms, row.lost_ms < 1000 ? 3 : 0);
    print_cell(row.ms > 0 ? row.one_thread_ms / row.ms : 1, 1);
    for (const char *key : {"work_items", "threads"}) print_cell(row.first->at(key).get<int64_t>());
    print_cell(row.count);
    std::cout << "  " << short_label(*row.first) << '\n';
  }
}

} // namespace

void print_simulation(const nlohmann::ordered_json &simulation) {
  std::cout
      << "\nA simulation, not a measurement: each thread's work items ran in turn on one core."
         "\nIt adds an assumed barrier to each launch, and ignores memory bandwidth, transfers "
         "between cores and lower clocks.\n"
      << std::fixed;
  for (const auto &run : simulation)
    std::cout << std::setw(4) << run["threads"].get<int>()
              << " simulated threads: " << std::setprecision(3) << run["simulated_ms"].get<double>()
              << " ms, " << std::setprecision(1) << run["speedup"].get<double>()
              << "x one thread, with barriers of up to " << run["barrier_us"].get<double>()
              << " us\n";
  for (const auto &run : simulation)
    if (run["threads"] > 1) print_limiting_kernels(run);
}

void print_profile(const nlohmann::ordered_json &report) {
  std::vector<ProfileRow> kinds, kernels;
  for (const auto &kernel : report["kernels"]) {
    std::string name = kind_of_kernel(kernel);
    auto kind = std::ranges::find(kinds, name, &ProfileRow::name);
    (kind == kinds.end() ? kinds.emplace_back(ProfileRow{name}) : *kind).add(kernel);
    kernels.emplace_back(ProfileRow{short_label(kernel)}).add(kernel);
  }
  for (ProfileRow &kind : kinds)
    kind.name += message(", ", kind.kernels, kind.kernels == 1 ? " kernel" : " kernels");
  double peak_gflops = report.value("peak_gflops", 0.0);
  print_profile_rows("kind", kinds, kinds.size(), peak_gflops);
  print_profile_rows("kernel", std::move(kernels), max_listed_kernels, peak_gflops);
  if (peak_gflops > 0)
    std::cout << "peak     " << std::setprecision(0) << peak_gflops << " GFLOP/s\n";
}

} // namespace sartor::cli
