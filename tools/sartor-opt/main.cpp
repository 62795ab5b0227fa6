// Runs passes on a graph and prints it, for lit tests and for reading what the compiler does.
#include "compiler/compile.h"
#include "compiler/specialize.h"
#include "graph/text.h"
#include "support/io/input_file.h"
#include "support/message.h"
#include "support/platform/memory.h"

#include <iostream>

namespace sartor {
namespace {

constexpr std::string_view separator = "// -----";

struct Request {
  std::string file;
  std::vector<Pass> passes;
};

std::string usage() {
  std::string text = "usage: sartor-opt FILE.mlir|FILE.onnx [PASS]...\npasses: --all";
  for (const Pass &pass : passes_of({.cpu = "x86-64-v3"})) text += message(" --", pass.name);
  return text + "\n";
}

std::optional<Request> parse_arguments(std::span<char *> arguments) {
  Request request;
  for (std::string argument : arguments) {
    size_t known = request.passes.size();
    for (const Pass &pass : passes_of({.cpu = "x86-64-v3"}))
      if (argument == "--all" || argument == message("--", pass.name))
        request.passes.push_back(pass);
    if (!argument.starts_with('-') && request.file.empty())
      request.file = argument;
    else if (request.passes.size() == known)
      return std::nullopt;
  }
  return request.file.empty() ? std::nullopt : std::optional(request);
}

void process(const Graph &graph, const Request &request) {
  for (const Pass &pass : request.passes) {
    pass.run(graph);
    verify(graph);
  }
  std::cout << graph.str() << '\n';
}

/// Text may hold several graphs, between separators; one that fails does not stop the next.
bool process_text(const Request &request) {
  SharedBytes file = in_context(request.file, [&] { return InputFile(request.file).read_all(); });
  bool all_passed = true;
  for (auto part : file.view | std::views::split(separator)) {
    try {
      process(parse_graph({part.begin(), part.end()}), request);
    } catch (const Error &error) {
      std::cerr << "error: " << error.what() << '\n';
      all_passed = false;
    }
  }
  return all_passed;
}

} // namespace
} // namespace sartor

int main(int argc, char **argv) {
  using namespace sartor;
  try {
    std::optional<Request> request = parse_arguments({argv + 1, argv + argc});
    if (!request) {
      std::cerr << usage();
      return 2;
    }
    auto is_model = [&](const char *suffix) { return request->file.ends_with(suffix); };
    if (std::ranges::none_of(std::array{".onnx", ".mlmodel", ".mlmodelc", ".mlpackage"}, is_model))
      return process_text(*request) ? 0 : 1;
    process(specialize(load(request->file)), *request);
    return 0;
  } catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
