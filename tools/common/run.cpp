#include "common/commands.h"

#include "base/element.h"
#include "base/message.h"
#include "base/shape.h"

#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

namespace sartor::cli {
namespace {

constexpr int64_t most_shown_elements = 16;

/// The elements that are shown, in a native type; for complex numbers, pairs of their parts.
Array shown_elements(const Array &array) {
  int64_t count = std::min(array.size(), most_shown_elements);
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
  std::cout << (array.size() > most_shown_elements ? " ...\n" : "\n");
}

} // namespace

void run_program(const Program &program, const RunArguments &arguments) {
  NamedValues inputs = gather_inputs(program, arguments);
  auto start = std::chrono::steady_clock::now();
  NamedArrays outputs = in_context(
      arguments.model, [&] { return flattened(program.run_values(inputs, arguments.function)); });
  std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  if (!arguments.output.empty()) write_outputs(outputs, arguments.output);

  if (!arguments.json) {
    for (const auto &[name, array] : outputs) print_output(name, array);
    return;
  }
  auto listed = nlohmann::ordered_json::array();
  for (const auto &[name, array] : outputs)
    listed.push_back({{"name", name},
                      {"dtype", dtype_name(array.dtype())},
                      {"shape", array.shape()},
                      {"first_elements", first_elements(array)}});
  print_json({{"outputs", listed}, {"run_ms", elapsed.count()}});
}

} // namespace sartor::cli
