// The command line: what the arguments are, and the exit status.
#include "commands.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <iostream>

namespace sartor::cli {
namespace {

constexpr int failure_status = 1;
constexpr int usage_status = 2;

void pin_symbols(const std::vector<std::string> &assignments, CompileOptions &options) {
  for (std::string_view text : assignments) {
    size_t equals = text.rfind('=');
    std::string_view digits = text.substr(equals + 1);
    int64_t value = 0;
    auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (equals == std::string_view::npos || error != std::errc() || end != digits.end() ||
        value < 0)
      throw CLI::ValidationError("--dim",
                                 "expected NAME=N with N from 0, got " + std::string(text));
    options.dims[std::string(text.substr(0, equals))] = value;
  }
}

void add_model_options(CLI::App &command, ModelArguments &arguments) {
  CompileOptions &options = arguments.options;
  command.add_option("MODEL", arguments.model, "An ONNX model")->required();
  command
      .add_option("-i,--input", arguments.inputs,
                  "Inputs from a .npy, .npz, .safetensors or ONNX .pb file")
      ->type_name("[NAME=]FILE")
      ->allow_extra_args(false);
  command.add_flag("--random", arguments.random, "Make up the inputs that are not given");
  command
      .add_option_function<std::vector<std::string>>(
          "--dim", [&](const auto &assignments) { pin_symbols(assignments, options); },
          "Pin a symbolic size")
      ->type_name("NAME=N")
      ->allow_extra_args(false);
  command.add_option("--const", arguments.constants, "Turn an input into a constant")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  command.add_option("--threads", options.threads, "By default, every available CPU")
      ->check(CLI::Range(0, 1024));
  command
      .add_option("--optimize", options.optimize,
                  "0 turns off stitching and rewrites that change rounding")
      ->check(CLI::Range(0, 1));
  command.add_flag_callback(
      "--no-winograd", [&] { options.winograd = false; }, "Keep 3x3 convolutions direct");
  command.add_option("--device", options.device, "Generated code, or the plain interpreter")
      ->check(CLI::IsMember({"cpu", "reference"}));
  command.add_option("--cpu", options.cpu, "The instruction set")
      ->check(CLI::IsMember({"native", "x86-64-v3", "x86-64-v4", "aarch64"}));
  command.add_flag("--json", arguments.json, "Report as JSON");
}

int dispatch(int argc, char **argv) {
  CLI::App app("Sartor compiles and runs tensor graphs.", "sartor");
  app.set_version_flag("--version", "sartor " SARTOR_VERSION);
  app.require_subcommand(1);

  RunArguments run_arguments;
  CLI::App &run = *app.add_subcommand("run", "Run a model once");
  add_model_options(run, run_arguments);
  run.add_option("-o,--output", run_arguments.output, "Write the outputs")
      ->type_name("FILE.npz|FILE.safetensors|DIR");
  run.add_option("--fetch", run_arguments.fetch, "Also give this tensor of the model")
      ->type_name("TENSOR")
      ->allow_extra_args(false);
  run.footer("Example: sartor run model.onnx -i image=cat.npy -o logits.npz");

  BenchArguments bench_arguments;
  bench_arguments.random = true;
  CLI::App &bench = *app.add_subcommand("bench", "Time a model");
  add_model_options(bench, bench_arguments);
  bench.add_option("--seconds", bench_arguments.seconds, "How long to keep running")
      ->check(CLI::Range(0.0, 86400.0));
  bench.add_flag("--profile", bench_arguments.profile, "Also give each kernel's time and rates");
  bench.footer("Example: sartor bench model.onnx --dim sequence_length=128 --threads 2");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError &error) {
    return app.exit(error) == 0 ? 0 : usage_status;
  }
  if (run.parsed())
    run_command(run_arguments);
  else
    bench_command(bench_arguments);
  if (!std::cout.flush()) throw Error("cannot write to the standard output");
  return 0;
}

} // namespace
} // namespace sartor::cli

int main(int argc, char **argv) {
  try {
    return sartor::cli::dispatch(argc, argv);
  } catch (const std::exception &error) {
    std::cerr << "sartor: " << error.what() << '\n';
    return sartor::cli::failure_status;
  }
}
