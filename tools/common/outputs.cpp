// From a run's outputs to files.
#include "common/commands.h"

#include "sartor/array_files.h"
#include "support/io/atomic_file.h"
#include "support/message.h"

#include <iostream>
#include <sys/stat.h>
#include <unistd.h>

namespace sartor::cli {
namespace {

/// Percent-encodes whatever could make a tensor's name more than one plain file name. A name that
/// is too long for a file is cut, and ends in "~" and the output's number.
std::string file_name_for(const std::string &tensor, size_t number) {
  constexpr std::string_view hex = "0123456789ABCDEF";
  constexpr size_t longest = 200;
  std::string name;
  for (unsigned char c : tensor) {
    bool continues_character = c / 64 == 2;
    if (name.size() >= longest + (continues_character ? 3 : 0))
      return message(name, "~", number, ".npy");
    bool is_plain =
        c >= 128 || std::isalnum(c) || c == '_' || (!name.empty() && (c == '.' || c == '-'));
    if (is_plain)
      name += static_cast<char>(c);
    else
      name += {'%', hex[c / 16], hex[c % 16]};
  }
  return name + ".npy";
}

} // namespace

void write_outputs(const NamedArrays &outputs, const std::filesystem::path &path) {
  std::string extension = path.extension().string();
  for (char &c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (extension == ".npz") return save_npz(path, outputs);
  if (extension == ".safetensors") return save_safetensors(path, outputs);
  if (extension == ".npy" || extension == ".pb")
    fail("expected a .npz, a .safetensors or a folder for the outputs, got ", path.string());
  if (is_stream(path)) return save_npz(path, outputs);
  make_folder(path);
  size_t number = 0;
  for (const auto &[name, array] : outputs) save_npy(path / file_name_for(name, number++), array);
}

void keep_report_out_of_files(const RunArguments &arguments) {
  struct stat out{}, file{};
  if (fstat(STDOUT_FILENO, &out) != 0 || S_ISCHR(out.st_mode)) return;
  for (const std::string &path : {arguments.output, arguments.trace})
    if (stat(path.c_str(), &file) == 0 && file.st_dev == out.st_dev && file.st_ino == out.st_ino)
      std::cout.rdbuf(std::cerr.rdbuf());
}

} // namespace sartor::cli
