// What `sartor` and `sartor-run` share. It needs no compiler.
#pragma once

#include "runtime/exec/executable.h"
#include "sartor/program.h"
#include "support/io/archives/load_arrays.h"
#include "support/shape/shape.h"

#include <nlohmann/json_fwd.hpp>

namespace sartor {
struct Signature;
}

namespace sartor::cli {

struct RunArguments {
  std::string model;
  std::string function{main_function};
  /// NAME=FILE, or a FILE that names its arrays or is for the only input.
  std::vector<std::string> inputs;
  bool random = false;
  Bindings dims;
  /// Symbols that the program no longer has, but that a size such as "past + seq" may name.
  Bindings pinned_dims;
  int threads = 0;
  bool map_file = false;
  bool json = false;
  OtherArrayReader other_files = nullptr;

  /// For a single run.
  std::string output;
  /// For timing.
  double seconds = 1;
  bool profile = false;
  std::string trace;
};

/// Runs once, and prints or writes the outputs. Without `given` inputs, it takes the arguments'.
void run_program(const Program &program, const RunArguments &arguments,
                 const NamedValues *given = nullptr);

/// `lap` notes the time since the last one under that name, which is "load" or "compile".
using Lap = std::function<void(std::string_view)>;
using OpenProgram = std::function<Program(const LaunchObserver &, const Lap &lap)>;
/// On the `given` inputs, or else on those of the arguments.
nlohmann::ordered_json bench_report(const OpenProgram &open, const RunArguments &arguments,
                                    const NamedValues *given = nullptr);
/// Prints that.
void bench_program(const OpenProgram &open, const RunArguments &arguments);

/// The arrays that arguments such as those of `-i` name.
NamedArrays read_arguments(const std::vector<std::string> &files, const std::vector<Port> &ports,
                           OtherArrayReader other_files);
NamedValues read_inputs(const std::vector<Port> &ports, const RunArguments &arguments);
/// The ports as files may fill them: an image comes in another type and shape than its tensor.
std::vector<Port> file_ports(std::vector<Port> ports,
                             const std::function<PortDetails(const std::string &)> &details);
/// Reads the given files and, with `random`, makes up the other inputs.
NamedValues gather_inputs(const Program &program, const RunArguments &arguments);
NamedValues gather_inputs(const Signature &signature, const RunArguments &arguments);
/// The tensors of a list go by the names NAME.0, NAME.1 and so on. An empty optional is left out.
NamedArrays flattened(const NamedValues &values);
/// Writes a .npz or a .safetensors by the extension. Otherwise a stream gets a .npz, and any other
/// path a folder of .npy files.
void write_outputs(const NamedArrays &outputs, const std::filesystem::path &path);
/// Where a command writes its file to the standard output, sends its report to the standard error.
void keep_report_out_of_files(const RunArguments &arguments);
void print_devices(bool as_json);
void print_json(const nlohmann::ordered_json &report);

} // namespace sartor::cli
