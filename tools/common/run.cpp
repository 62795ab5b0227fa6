#include "common/commands.h"

#include "runtime/state/program_state.h"
#include "support/dtype/element.h"
#include "support/message.h"

#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

namespace sartor::cli {
namespace {

constexpr int64_t max_shown_elements = 16;

/// The elements that are shown, in a native type; for complex numbers, pairs of their parts.
Array shown_elements(const Array &array) {
  int64_t count = std::min(array.size(), max_shown_elements);
  if (is_complex(array.dtype())) return Array::view(DType::float32, {count, 2}, array.bytes());
  return converted(Array::view(array.dtype(), {count}, array.bytes()),
                   computed_type(array.dtype()));
}

nlohmann::ordered_json first_elements(const Array &array) {
  auto list = nlohmann::ordered_json::array();
  Array shown = shown_elements(array);
  with_element_type(shown.dtype(), [&]<typename T>(T) {
    for (int64_t i = 0; i < shown.shape()[0]; ++i)
      if (is_complex(array.dtype()))
        list.push_back({get_element<T>(shown, 2 * i), get_element<T>(shown, 2 * i + 1)});
      else
        list.push_back(get_element<T>(shown, i));
  });
  return list;
}

void print_output(const std::string &name, const Array &array) {
  std::cout << quote(name) << ' ' << type_of(array).str() << ':';
  Array shown = shown_elements(array);
  with_element_type(shown.dtype(), [&]<typename T>(T) {
    for (int64_t i = 0; i < shown.size(); ++i)
      if (is_complex(array.dtype()) && i % 2 == 1)
        std::cout << std::showpos << +get_element<T>(shown, i) << std::noshowpos << 'j';
      else
        std::cout << ' ' << +get_element<T>(shown, i);
  });
  std::cout << (array.size() > max_shown_elements ? " ...\n" : "\n");
}

/// For label indices, the labels that they name; for scores, the best few labels with their scores.
nlohmann::ordered_json classes_in(const Array &array, const std::vector<std::string> &labels) {
  constexpr int64_t max_shown_classes = 5;
  auto classes = nlohmann::ordered_json::array();
  if (labels.empty()) return classes;
  if (!is_float(array.dtype())) {
    for (int64_t position : get_elements<int64_t>(shown_elements(array)))
      if (position >= 0 && position < std::ssize(labels))
        classes.push_back({{"label", labels[position]}});
    return classes;
  }
  if (array.size() != std::ssize(labels)) return classes;
  std::vector<double> scores = get_elements<double>(array);
  Ints order = axis_range(0, array.size());
  std::erase_if(order, [&](int64_t i) { return std::isnan(scores[i]); });
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return scores[i]; });
  for (int64_t i : order | std::views::take(max_shown_classes))
    classes.push_back({{"label", labels[i]}, {"score", scores[i]}});
  return classes;
}

void print_classes(const nlohmann::ordered_json &classes) {
  for (const auto &entry : classes) {
    std::cout << "  " << quote(entry.at("label").get<std::string>());
    if (entry.contains("score")) std::cout << ' ' << entry.at("score").get<double>();
    std::cout << '\n';
  }
}

} // namespace

void run_program(const Program &program, const RunArguments &arguments, const NamedValues *given) {
  NamedValues inputs = given ? *given : gather_inputs(program, arguments);
  auto start = std::chrono::steady_clock::now();
  NamedArrays outputs = in_context(
      arguments.model, [&] { return flattened(program.run_values(inputs, arguments.function)); });
  std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  if (!arguments.output.empty()) write_outputs(outputs, arguments.output);

  const DetailsByPort &details =
      ProgramState::of(program).function(arguments.function).signature.details;
  auto listed = nlohmann::ordered_json::array();
  for (const auto &[name, array] : outputs) {
    auto classes = classes_in(array, details.contains(name) ? details.at(name).labels
                                                            : std::vector<std::string>());
    if (!arguments.json) {
      print_output(name, array);
      print_classes(classes);
    }
    listed.push_back({{"name", name},
                      {"dtype", dtype_name(array.dtype())},
                      {"shape", array.shape()},
                      {"first_elements", first_elements(array)}});
    if (!classes.empty()) listed.back()["classes"] = classes;
  }
  if (arguments.json) print_json({{"outputs", listed}, {"run_ms", elapsed.count()}});
}

} // namespace sartor::cli
