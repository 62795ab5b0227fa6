// Runs and times packages where there is no compiler.
#include "common/options.h"
#include "runtime/package/programs.h"

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): the options are fixed.
  using namespace sartor;
  cli::RunArguments arguments;
  std::string cpu, device;
  bool times = false;

  CLI::App app("Runs or times a Sartor package. It holds native code: trust it like a library.",
               "sartor-run");
  app.add_option("PACKAGE", arguments.model, "What `sartor compile` wrote")->required();
  cli::add_run_options(app, arguments);
  cli::add_map_option(app, arguments);
  cli::add_dim_option(app, arguments.dims, "A symbolic size of the inputs");
  app.add_option("--cpu", cpu, "One of the package's instruction sets; by default, the best here");
  cli::add_device_option(app, device, "For a package for a GPU: which; by default, the best here");
  app.add_flag_callback(
      "--devices",
      [&] {
        cli::print_devices(arguments.json);
        throw CLI::Success();
      },
      "List the CPU and the GPUs");
  CLI::Option *output = cli::add_output_option(app, arguments);
  app.add_flag("--bench", times, "Time many runs, on made-up inputs where none are given")
      ->excludes(output);
  cli::add_bench_options(app, arguments);
  for (const char *name : {"--seconds", "--profile", "--trace", "--simulate-threads"})
    app.get_option(name)->needs("--bench");
  app.footer("Examples: sartor-run model.sartor -i image=cat.npy -o logits.npz\n"
             "          sartor-run model.sartor --bench --dim batch=8");

  return cli::run_command_line(app, argc, argv, [&] {
    cli::keep_report_out_of_files(arguments);
    LoadOptions options{arguments.threads, cpu, device, arguments.map_file};
    if (!times) return cli::run_program(load_program(arguments.model, options), arguments);
    arguments.random = true;
    cli::bench_program(
        [&](const LaunchObserver &observer, const cli::Lap &lap) {
          Program program = load_program(arguments.model, options, observer);
          lap("load");
          return program;
        },
        arguments);
  });
}
