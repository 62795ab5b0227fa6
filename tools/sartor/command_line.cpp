// The commands of `sartor`, and their arguments.
#include "sartor/command_line.h"

#include "common/options.h"
#include "compiler/load_arrays.h"
#include "sartor/image_files.h"
#include "sartor/models.h"

namespace sartor::cli {
namespace {

constexpr const char *example_inputs = "Example inputs, where they decide a rank or an axis";

std::optional<NamedArrays> read_other_file(const SharedBytes &file,
                                           const std::filesystem::path &path) {
  if (std::optional<Array> pixels = read_image_file(file.view, path))
    return NamedArrays{{"", *pixels}};
  return read_onnx_tensor_file(file, path);
}

CLI::IsMember is_cpu() {
  return CLI::IsMember({"native", "x86-64-v3", "x86-64-v3+vnni", "x86-64-v4", "x86-64-v4+vnni",
                        "x86-64-v4+vnni+amx", "aarch64", "aarch64+dotprod",
                        "aarch64+dotprod+bf16"});
}

CLI::App &add_command(CLI::App &app, const std::string &name, const std::string &meaning,
                      const std::string &example, ModelArguments &arguments) {
  CLI::App &command = *app.add_subcommand(name, meaning);
  command.footer("Example: sartor " + name + " " + example);
  command
      .add_option("MODEL", arguments.model,
                  "An ONNX, .pt2, GGUF, Hugging Face, Core ML or TOSA model, a saved graph or a "
                  "package")
      ->required();
  add_dim_option(command, arguments.dims, "Pin a symbolic size");
  command.add_option("--const", arguments.constants, "Turn an input into a constant")
      ->type_name("NAME=FILE")
      ->allow_extra_args(false);
  command.add_flag("--round-float16", arguments.import.round_float16,
                   "Round where a Core ML model has float16, and not compute in float32");
  command
      .add_option("--state", arguments.states,
                  "Bind an output to an input; a * in both stands for the same text")
      ->type_name("INPUT=OUTPUT")
      ->allow_extra_args(false);
  command
      .add_option("--state-capacity", arguments.state_capacity,
                  "The most positions that a growing state holds")
      ->check(CLI::PositiveNumber)
      ->needs("--state");
  return command;
}

void add_compile_options(CLI::App &command, ModelArguments &arguments) {
  CompileOptions &options = arguments.options;
  add_run_options(command, arguments);
  command
      .add_option("--optimize", options.optimize,
                  "0 turns off stitching and rewrites that change rounding")
      ->check(CLI::Range(0, 1));
  command
      .add_option("--precision", options.precision,
                  "fast lets matmuls, convolutions and attention round float32 to 16 bits")
      ->check(CLI::IsMember({"exact", "fast"}));
  command.add_flag_callback(
      "--no-winograd", [&] { options.winograd = false; }, "Keep 3x3 convolutions direct");
  command.add_flag("--quantize-activations", options.quantize_activations,
                   "Quantise activations to int8 in matmuls with quantised weights");
  command.add_flag_callback(
      "--no-cache", [&] { options.cache = false; }, "Neither read nor write the compile cache");
  add_device_option(command, options.device, "The CPU, a GPU, or the plain interpreter");
  command.get_option("--device")->each([&](const std::string &) { arguments.names_device = true; });
  command
      .add_option("--gpu", options.gpu, "What GPU code may use; the portable ones need no GPU here")
      ->check(CLI::IsMember({"native", "portable", "portable+matrices"}));
  command.add_flag_callback(
      "--no-cpu-fallback", [&] { options.cpu_fallback = false; },
      "Refuse a model that the GPU cannot run whole");
}

void add_running_commands(CLI::App &app, ModelArguments &arguments) {
  CLI::App &run = add_command(app, "run", "Run a model once",
                              "model.onnx -i image=cat.npy -o logits.npz", arguments);
  CLI::App &bench = add_command(app, "bench", "Time a model",
                                "model.onnx --dim sequence_length=128 --threads 2", arguments);
  for (CLI::App *command : {&run, &bench}) {
    add_map_option(*command, arguments);
    add_compile_options(*command, arguments);
    command->add_option("--cpu", arguments.options.cpu, "The instruction set")->check(is_cpu());
  }
  add_output_option(run, arguments);
  run.add_option("--fetch", arguments.fetch, "Also give this tensor of the model")
      ->type_name("TENSOR")
      ->allow_extra_args(false);
  add_bench_options(bench, arguments);
}

void add_target_options(CLI::App &command, TargetOptions &target) {
  command.add_option("--target", target.name, "What the accelerator accepts")
      ->type_name("tosa|spirv-graph|ethos-u55|ethos-u85|FILE.toml")
      // An unset shell variable must not select the default target, which is the most permissive.
      ->check([](const std::string &name) {
        return name.empty() ? "expected a name or a file, got an empty text" : "";
      });
  command
      .add_option("--tosa-profile", target.profiles,
                  "pro_int or pro_fp, in place of the target's; may repeat")
      ->type_name("PROFILE")
      ->allow_extra_args(false);
  command
      .add_option("--tosa-extension", target.extensions,
                  "Such as int16, in place of the target's; may repeat")
      ->type_name("EXTENSION")
      ->allow_extra_args(false);
  command.add_option("--level", target.level, "In place of the target's")
      ->check(CLI::IsMember({"8k", "none"}, CLI::ignore_case));
  command
      .add_option("--integer-bound", target.integer_bound,
                  "Promise that integer inputs are within N of 0, so that int64 fits int32")
      ->type_name("N");
}

void add_looking_commands(CLI::App &app, ModelArguments &arguments) {
  CLI::App &inspect = add_command(app, "inspect", "Show a model's ports, ops, sizes and kernels",
                                  "model.onnx --dim batch=1 --html model.html", arguments);
  CLI::App &compare =
      add_command(app, "compare", "Find the first node whose value is wrong, NaN or infinite",
                  "model.onnx -i inputs.npz --against torch.npz", arguments);
  for (CLI::App *command : {&inspect, &compare}) {
    add_compile_options(*command, arguments);
    command->add_option("--cpu", arguments.options.cpu, "The instruction set")->check(is_cpu());
  }
  add_target_options(inspect, arguments.target);
  inspect.add_option("--html", arguments.output, "Write a page with the graph and a profile")
      ->type_name("FILE");
  inspect
      .add_option("--stage", arguments.stage,
                  "Print the IR after import, specialize, or a pass such as stitch")
      ->type_name("NAME")
      ->excludes("--html");
  compare
      .add_option("--against", arguments.against,
                  "The interpreter, or arrays by the names of the model's tensors")
      ->type_name("reference|FILE.npz");
  compare
      .add_option("--tolerance", arguments.tolerance, "As a share of each tensor's largest value")
      ->check(CLI::PositiveNumber);
}

/// What `export`, `check` and `partition` share.
void add_export_options(CLI::App &command, ModelArguments &arguments) {
  add_target_options(command, arguments.target);
  command
      .add_option("--function", arguments.function, "Only this entry, which becomes the main one")
      ->each([&](const std::string &) { arguments.names_function = true; });
  command.add_option("--variables", arguments.variables, "Values for the variables")
      ->type_name("FILE");
  command.add_flag("--json", arguments.json, "Report as JSON");
  add_input_option(command, arguments);
  command.get_option("-i")->description(example_inputs);
}

void add_target_commands(CLI::App &app, ModelArguments &arguments) {
  add_export_options(add_command(app, "check", "List all that keeps a model off an accelerator",
                                 "model.onnx --target ethos-u55 --dim batch=1", arguments),
                     arguments);
  CLI::App &partition =
      add_command(app, "partition", "Split a model between an accelerator and the CPU",
                  "model.onnx --target ethos-u85 -o parts", arguments);
  add_export_options(partition, arguments);
  partition.add_option("-o,--output", arguments.output, "The folder")->type_name("DIR")->required();
}

void add_writing_commands(CLI::App &app, ModelArguments &arguments) {
  CLI::App &compile =
      add_command(app, "compile", "Write a package, which runs without the compiler",
                  "model.onnx -o model.sartor --cpu x86-64-v3 --cpu aarch64", arguments);
  add_compile_options(compile, arguments);
  compile.add_option("--cpu", arguments.options.cpus, "An instruction set; may repeat")
      ->check(is_cpu())
      ->allow_extra_args(false);
  compile
      .add_option("--delegate", arguments.options.delegate,
                  "Leave a partition's regions to the delegate of this name")
      ->type_name("NAME");
  compile.add_option("-o,--output", arguments.output, "The package")
      ->type_name("FILE.sartor")
      ->required();

  CLI::App &write = add_command(app, "export", "Write a model in another format",
                                "model.onnx --to cpp -o model_cpp", arguments);
  write.add_option("--to", arguments.format, "The format")
      ->check(CLI::IsMember({"mlir", "onnx", "cpp", "tosa", "tosa-mlir", "spirv-graph"}))
      ->required();
  write.add_option("-o,--output", arguments.output, "A file, or for cpp a folder")
      ->type_name("PATH")
      ->required();
  add_export_options(write, arguments);
  compile.get_option("-i")->description(example_inputs);
}

void add_quantize_command(CLI::App &app, ModelArguments &arguments) {
  CLI::App &command = add_command(
      app, "quantize", "Round a model's weights, or its activations too, and report the error",
      "model.onnx --to int8 --calibrate images.npz -o model-int8.onnx", arguments);
  command.add_option("--to", arguments.format, "What to round")
      ->check(CLI::IsMember({"int8", "int8-weights", "int4-weights"}))
      ->required();
  command
      .add_option("--calibrate", arguments.calibration, "The inputs of a typical run; may repeat")
      ->type_name("FILE.npz")
      ->allow_extra_args(false);
  QuantizeOptions &options = arguments.quantize;
  command.add_option("--block-size", options.block_size,
                     "The int4 weights that share a scale: 16, 32 (the default), 64, 128 or 256");
  command.add_flag("--zero-points", options.zero_points, "Give each int4 block a zero point");
  command.add_option("--keep-float", options.keep_float, "Leave these layers in float; may repeat")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command
      .add_option("--keep-int8", options.keep_int8,
                  "Give these layers int8 weights and float activations; may repeat")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command.add_flag_callback(
      "--no-widen", [&] { options.widen = false; }, "Keep only the named layers wider");
  command.add_option("--max-kl", options.max_kl, "Fail beyond this KL divergence of logits")
      ->capture_default_str();
  command.add_option("--max-rms", options.max_rms, "Fail beyond this relative RMS error")
      ->capture_default_str();
  command
      .add_option("--threads", options.threads, "By default, one for each available physical core")
      ->check(CLI::Range(0, 1024));
  command
      .add_option("-o,--output", arguments.output, "An .onnx or .tosa file, or else a saved graph")
      ->type_name("PATH")
      ->required();
  command.add_flag("--json", arguments.json, "Report as JSON");
}

/// The Python package has this command, since it has the tokenizers. Here it is only listed.
void add_generate_command(CLI::App &app) {
  CLI::App &command = *app.add_subcommand(
      "generate", "Chat with a language model, or complete a text (needs the Python package)");
  command.prefix_command()->footer(R"(Example: sartor generate model.gguf -p "Once upon a time")");
}

} // namespace

int run_sartor(int argc, const char *const *argv) {
  CLI::App app("Sartor compiles and runs tensor graphs.", "sartor");
  app.require_subcommand(1);
  ModelArguments arguments;
  arguments.other_files = read_other_file;
  add_running_commands(app, arguments);
  add_looking_commands(app, arguments);
  add_writing_commands(app, arguments);
  add_target_commands(app, arguments);
  add_quantize_command(app, arguments);
  add_generate_command(app);
  app.add_subcommand("devices", "List the CPU and the GPUs")
      ->footer("Example: sartor devices --json")
      ->add_flag("--json", arguments.json, "Report as JSON");
  return run_command_line(app, argc, argv, [&] {
    keep_report_out_of_files(arguments);
    if (app.got_subcommand("devices")) return print_devices(arguments.json);
    if (app.got_subcommand("generate"))
      throw Error("generate needs the Python package: install sartor[text], and run "
                  "`python -m sartor generate`");
    if (app.got_subcommand("run")) return run_command(arguments);
    if (app.got_subcommand("compile")) return compile_command(arguments);
    if (app.got_subcommand("export")) return export_command(arguments);
    if (app.got_subcommand("check")) return check_command(arguments);
    if (app.got_subcommand("partition")) return partition_command(arguments);
    if (app.got_subcommand("quantize")) return quantize_command(arguments);
    arguments.random = true;
    if (app.got_subcommand("inspect")) return inspect_command(arguments);
    if (app.got_subcommand("compare")) return compare_command(arguments);
    bench_command(arguments);
  });
}

} // namespace sartor::cli
