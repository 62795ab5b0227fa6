// The command-line options and exit statuses that `sartor` and `sartor-run` share. The options
// write into the variables that they are given, which must outlive the parsing. `meaning` is an
// option's help text.
#pragma once

#include "common/commands.h"
#include "support/suggestion.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <iostream>

namespace sartor::cli {

inline void add_dim_option(CLI::App &command, Bindings &dims, const std::string &meaning) {
  auto read = [&dims](const std::vector<std::string> &assignments) {
    for (std::string_view text : assignments) {
      size_t equals = text.rfind('=');
      std::string_view digits = text.substr(equals + 1);
      int64_t value = 0;
      auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
      if (equals == std::string_view::npos || error != std::errc() || end != digits.end() ||
          value < 0)
        throw CLI::ValidationError("--dim",
                                   "expected NAME=N with N from 0, got " + std::string(text));
      dims[std::string(text.substr(0, equals))] = value;
    }
  };
  command.add_option_function<std::vector<std::string>>("--dim", read, meaning)
      ->type_name("NAME=N")
      ->allow_extra_args(false);
}

inline void add_device_option(CLI::App &command, std::string &device, const std::string &meaning) {
  auto check = [](const std::string &name) {
    bool is_numbered = name.starts_with("vulkan:") && name.size() > 7 &&
                       name.find_first_not_of("0123456789", 7) == std::string::npos;
    bool is_known = is_numbered || name == "cpu" || name == "reference" || name == "vulkan";
    return is_known ? std::string() : "expected cpu, reference, vulkan or vulkan:N, got " + name;
  };
  command.add_option("--device", device, meaning)
      ->type_name("cpu|reference|vulkan[:N]")
      ->check(check);
}

inline void add_input_option(CLI::App &command, RunArguments &arguments) {
  command.add_option("-i,--input", arguments.inputs, "Inputs from a file of arrays")
      ->type_name("[NAME=]FILE")
      ->allow_extra_args(false);
}

inline void add_run_options(CLI::App &command, RunArguments &arguments) {
  add_input_option(command, arguments);
  command.add_flag("--random", arguments.random, "Make up the inputs that are not given");
  command.add_option("--function", arguments.function, "The entry that takes the inputs");
  command
      .add_option("--threads", arguments.threads,
                  "By default, one for each available physical core")
      ->check(CLI::Range(0, 1024));
  command.add_flag("--json", arguments.json, "Report as JSON");
}

inline void add_map_option(CLI::App &command, RunArguments &arguments) {
  command.add_flag("--map-file", arguments.map_file,
                   "Share a package's memory between processes; it must then not be written into");
}

inline CLI::Option *add_output_option(CLI::App &command, RunArguments &arguments) {
  return command.add_option("-o,--output", arguments.output, "Write the outputs")
      ->type_name("FILE.npz|FILE.safetensors|DIR");
}

inline void add_bench_options(CLI::App &command, RunArguments &arguments) {
  command.add_option("--seconds", arguments.seconds, "How long to keep running")
      ->check(CLI::Range(0.0, 86400.0));
  command.add_flag("--profile", arguments.profile, "Also give each kernel's time and rates");
  command
      .add_option("--trace", arguments.trace,
                  "Write the kernels of some runs in Chrome's trace format")
      ->type_name("FILE.json");
  command
      .add_option("--simulate-threads", arguments.simulated_threads,
                  "Also estimate the time on these numbers of cores, by running on one")
      ->type_name("N,...")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(1, max_pool_threads));
}

/// Suggests the nearest name for the first unknown command or option.
inline std::string usage_suggestion(CLI::App &app, std::span<const char *const> arguments) {
  std::vector<std::string> names;
  bool lacks_command = app.get_require_subcommand_min() > 0 && app.get_subcommands().empty();
  if (lacks_command && !arguments.empty()) {
    for (const CLI::App *command : app.get_subcommands({})) names.push_back(command->get_name());
    return suggestion(arguments[0], names);
  }
  for (const CLI::Option *option :
       (app.get_subcommands().empty() ? &app : app.get_subcommands()[0])->get_options())
    for (const std::string &name : option->get_lnames()) names.push_back("--" + name);
  for (std::string_view argument : arguments)
    if (std::string_view name = argument.substr(0, argument.find('='));
        name.starts_with("--") && !contains(names, name))
      return suggestion(name, names);
  return {};
}

/// Parses the arguments and calls `act`. Prints any error, and returns the exit status: 0, 1 if
/// `act` throws, or 2 for wrong usage.
inline int run_command_line(CLI::App &app, int argc, const char *const *argv,
                            const std::function<void()> &act) {
  constexpr int failure_status = 1;
  constexpr int usage_status = 2;
  try {
    app.set_version_flag("--version", app.get_name() + " " SARTOR_VERSION);
    app.failure_message([&](const CLI::App *, const CLI::Error &error) {
      return error.what() + usage_suggestion(app, {argv + 1, argv + argc}) +
             "\nRun with --help for more information.\n";
    });
    app.parse(argc, argv);
    act();
    if (!std::cout.flush()) throw Error("cannot write to the standard output");
    return 0;
  } catch (const CLI::ParseError &error) {
    return app.exit(error) == 0 ? 0 : usage_status;
  } catch (const std::exception &error) {
    std::cerr << app.get_name() << ": " << error.what() << '\n';
    return failure_status;
  }
}

} // namespace sartor::cli
