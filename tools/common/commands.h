// The commands and file handling that `sartor` and `sartor-run` share. None needs the compiler.
#pragma once

#include "analysis/profile/bench.h"
#include "sartor/program.h"
#include "support/io/archives/load_arrays.h"
#include "support/shape/shape.h"

#include <nlohmann/json_fwd.hpp>

namespace sartor {
struct Signature;
}

namespace sartor::cli {

struct RunArguments {
  /// The path of the model or the package.
  std::string model;
  std::string function{main_function};
  /// Each is NAME=FILE, or a bare FILE that names its own arrays or feeds the model's only input.
  std::vector<std::string> inputs;
  /// Whether to make up the inputs that are not given.
  bool random = false;
  /// The symbolic sizes that `--dim` gives.
  Bindings dims;
  /// Symbols that compilation removed, but that a size named like "past + seq" may still refer to.
  Bindings pinned_dims;
  /// 0 gives one for each available physical core.
  int threads = 0;
  bool map_file = false;
  bool json = false;
  /// Reads input files of other formats, such as images. Null in `sartor-run`.
  OtherArrayReader other_files = nullptr;

  /// For a single run: the path for `write_outputs`, or empty to write nothing.
  std::string output;
  /// For timing: how long to keep running, whether to time each kernel, and the path of a Chrome
  /// trace to write.
  double seconds = 1;
  bool profile = false;
  std::string trace;
  /// The numbers of threads to simulate.
  std::vector<int> simulated_threads;
};

/// Runs once, prints the outputs' first elements, and writes the outputs if `arguments` has a path.
/// If `given` is null, inputs come from `arguments`.
void run_program(const Program &program, const RunArguments &arguments,
                 const NamedValues *given = nullptr);

using analysis::Lap;
using analysis::OpenProgram;
/// Benchmarks the program on the `given` inputs or, if that is null, on those of `arguments`.
nlohmann::ordered_json bench_report(const OpenProgram &open, const RunArguments &arguments,
                                    const NamedValues *given = nullptr);
/// Prints `bench_report`.
void bench_program(const OpenProgram &open, const RunArguments &arguments);

/// Reads the arrays that `[NAME=]FILE` arguments, such as those of `-i`, refer to. `ports` are the
/// model's inputs. Throws on a name that is not among them, or is repeated.
NamedArrays read_arguments(const std::vector<std::string> &files, const std::vector<Port> &ports,
                           OtherArrayReader other_files);
/// Reads `arguments.inputs`, and collects the arrays NAME.0, NAME.1 and so on into lists.
NamedValues read_inputs(const std::vector<Port> &ports, const RunArguments &arguments);
/// Returns `ports` with each image input as uint8 of any shape, since an image file holds pixels
/// and not the tensor that it feeds. `details` looks a port up by name.
std::vector<Port> file_ports(std::vector<Port> ports,
                             const std::function<PortDetails(const std::string &)> &details);
/// Reads the given files and, with `random`, generates the other inputs.
NamedValues gather_inputs(const Program &program, const RunArguments &arguments);
NamedValues gather_inputs(const Signature &signature, const RunArguments &arguments);
/// The tensors of a list go by the names NAME.0, NAME.1 and so on. An empty optional is left out.
NamedArrays flattened(const NamedValues &values);
/// Writes a .npz or a .safetensors by the extension. Otherwise a stream gets a .npz, and any other
/// path a folder of .npy files.
void write_outputs(const NamedArrays &outputs, const std::filesystem::path &path);
/// If `output` or `trace` is the same file or pipe as standard output, redirects `std::cout` to
/// standard error.
void keep_report_out_of_files(const RunArguments &arguments);
void print_devices(bool as_json);
void print_json(const nlohmann::ordered_json &report);

} // namespace sartor::cli
