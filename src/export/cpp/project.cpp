// The files of an exported C++ project.
#include "export/cpp/builder_source.h"
#include "export/writers.h"
#include "support/io/input_file.h"
#include "support/message.h"

#include <list>

namespace sartor {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view banner = "Written by `sartor export --to cpp`.";

constexpr std::string_view header_source = R"source(#pragma once

#include <sartor/sartor.h>

/// Builds the graph, with the arrays of constants.safetensors, which it copies.
sartor::Graph build_graph(const sartor::NamedArrays &constants);
)source";

constexpr std::string_view graph_opening = R"source(#include "graph.h"

#include <cmath>

using namespace sartor;
using Tensors = std::vector<Tensor>;

Graph build_graph([[maybe_unused]] const NamedArrays &constants) {
  Graph graph;
)source";

constexpr std::string_view main_source =
    R"source(// Times the graph. Usage: model [INPUTS.npz [OUTPUTS.npz]]
// Inputs that are not given are random, with 1 for each size that the others leave open.
#include "graph.h"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <random>

using namespace sartor;
namespace fs = std::filesystem;

namespace {

/// Beside the program, or else beside its source.
fs::path constants_file() {
  fs::path beside = fs::canonical("/proc/self/exe").replace_filename("constants.safetensors");
  return fs::exists(beside) ? beside : fs::path(__FILE__).replace_filename(beside.filename());
}

/// Floats are standard normal. Integers are 0 or 1, which are valid as indices and as masks.
Array random_array(DType dtype, const std::vector<int64_t> &shape) {
  static std::mt19937 generator;
  std::normal_distribution<float> normal;
  Array numbers = Array::empty(DType::float32, shape);
  for (float &number : numbers.values<float>())
    number = is_float(dtype) ? normal(generator) : static_cast<float>(generator() % 2);
  if (dtype == DType::float32) return numbers;
  Graph cast;
  cast.output("y", astype(cast.constant(numbers), dtype));
  return compile(cast, {.device = "reference"}).run({}).at("y");
}

NamedValues complete_inputs(const std::vector<Port> &ports, const NamedArrays &given) {
  std::map<std::string, int64_t> sizes;
  for (const Port &port : ports)
    if (const Array *array = given.find(port.name))
      for (size_t axis = 0; axis < std::min(port.type.shape.size(), array->shape().size()); ++axis)
        sizes.emplace(port.type.shape[axis].symbol(), array->shape()[axis]);
  NamedValues inputs(given.begin(), given.end());
  for (const Port &port : ports) {
    if (given.find(port.name) || port.type.is_optional()) continue;
    std::vector<int64_t> shape;
    for (const Dim &size : port.type.shape)
      shape.push_back(size.is_constant() ? std::abs(size.value())
                                         : sizes.emplace(size.symbol(), 1).first->second);
    Array array = random_array(port.type.dtype, shape);
    inputs.emplace_back(port.name, port.type.is_list() ? PortValue(std::vector{array}) : array);
  }
  return inputs;
}

/// The tensors of a list go by the names NAME.0, NAME.1 and so on.
NamedArrays flattened(const NamedValues &values) {
  NamedArrays arrays;
  for (const auto &[name, value] : values) {
    if (const auto *array = std::get_if<Array>(&value)) arrays.set(name, *array);
    const auto *list = std::get_if<std::vector<Array>>(&value);
    for (size_t i = 0; list && i < list->size(); ++i)
      arrays.set(name + "." + std::to_string(i), (*list)[i]);
  }
  return arrays;
}

double median_milliseconds(const std::function<void()> &run) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (auto end = Clock::now() + std::chrono::milliseconds(500);
       times.size() < 5 || (times.size() < 10000 && Clock::now() < end);) {
    auto start = Clock::now();
    run();
    times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

} // namespace

int main(int argc, char **argv) {
  try {
    Program program = compile(build_graph(load_safetensors(constants_file())));
    std::string function = program.functions().front();
    NamedValues inputs =
        complete_inputs(program.inputs(function), argc > 1 ? load_arrays(argv[1]) : NamedArrays());
    NamedArrays outputs = flattened(program.run_values(inputs, function));
    if (argc > 2) save_npz(argv[2], outputs);
    for (const auto &[name, array] : outputs) {
      TensorType type{array.dtype(), Shape(array.shape().begin(), array.shape().end())};
      std::cout << std::quoted(name) << ' ' << type.str() << '\n';
    }
    double median = median_milliseconds([&] { program.run_values(inputs, function); });
    std::cout << "run " << median << " ms (median, on " << program.threads() << " threads)\n";
  } catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
)source";

constexpr std::string_view cmake_source = R"source(cmake_minimum_required(VERSION 3.16)
project(Model LANGUAGES CXX)

find_package(Sartor REQUIRED COMPONENTS compiler)

add_executable(model graph.cpp main.cpp)
target_link_libraries(model PRIVATE Sartor::compiler)
# It runs once, and optimising so long a function would take minutes.
set_source_files_properties(graph.cpp PROPERTIES COMPILE_OPTIONS -O0)
)source";

void expect_replaceable(const fs::path &path, const std::string &first_line) {
  std::error_code absent;
  if (!fs::is_regular_file(path, absent)) return;
  in_context(path.string(), [&] {
    if (InputFile(path).read_start(std::ssize(first_line)).view != first_line)
      fail("expected no file here but an earlier export's, got another one, which is kept: export "
           "into another folder");
  });
}

} // namespace

WrittenFiles write_cpp_project(const Graph &graph, const fs::path &folder) {
  WeightFile weights(names_of(graph));
  std::string statements = cpp::builder_statements(graph, weights);
  std::map<std::string, std::string> sources{
      {"graph.h", std::string(header_source)},
      {"graph.cpp", message(graph_opening, statements, "  return graph;\n}\n")},
      {"main.cpp", std::string(main_source)},
      {"CMakeLists.txt", std::string(cmake_source)}};

  make_folder(folder);
  WrittenFiles files{folder / "constants.safetensors"};
  WeightFile::expect_replaceable(files[0]);
  std::list<AtomicFile> pending;
  for (const auto &[name, source] : sources) {
    std::string first_line = message(name.ends_with(".txt") ? "# " : "// ", banner);
    expect_replaceable(files.emplace_back(folder / name), first_line);
    pending.emplace_back(files.back()).write(message(first_line, '\n', source));
  }
  weights.write(pending.emplace_front(files[0]));
  for (AtomicFile &output : pending) output.commit();
  return files;
}

} // namespace sartor
