// Runs what `sartor-opt --emit=FOLDER` wrote. It reads FOLDER/input<n>.npy and writes
// output<n>.npy.
#include "base/memory.h"
#include "base/message.h"
#include "base/npy.h"
#include "runtime/engine.h"
#include "runtime/executable.h"

#include <fstream>
#include <iostream>

namespace sartor {
namespace {

template <typename Byte>
std::vector<Byte> read_file(const std::filesystem::path &path) {
  SharedBytes file = map_file(path);
  const auto *first = reinterpret_cast<const Byte *>(file.view.data());
  return {first, first + file.view.size()};
}

void run_folder(const std::filesystem::path &folder) {
  auto engine =
      load_executable({read_file<uint8_t>(folder / "plan"), read_file<std::byte>(folder / "image"),
                       Array::from(read_file<uint8_t>(folder / "constants"))},
                      make_thread_pool(2));
  NamedValues inputs;
  for (const Port &port : engine->inputs)
    inputs.emplace_back(port.name,
                        parse_npy(map_file(folder / message("input", inputs.size(), ".npy")).view));
  int number = 0;
  for (const auto &[name, array] : engine->run(inputs))
    std::ofstream(folder / message("output", number++, ".npy"), std::ios::binary)
        << format_npy(std::get<Array>(array));
}

} // namespace
} // namespace sartor

int main(int argc, char **argv) {
  try {
    sartor::run_folder(argc == 2 ? argv[1] : ".");
  } catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
