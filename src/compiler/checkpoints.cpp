#include "sartor/training.h"

#include "autodiff/optimizers.h"
#include "runtime/state/program_state.h"
#include "sartor/array_files.h"
#include "support/io/archives/safetensors.h"
#include "support/io/atomic_file.h"
#include "support/message.h"

namespace sartor {

void save_checkpoint(const Program &program, const std::filesystem::path &path) {
  NamedArrays values = ProgramState::of(program).variables.current();
  AtomicFile(path).write([&](std::ostream &file) { write_safetensors(file, values); }).commit();
}

void load_checkpoint(Program &program, const std::filesystem::path &path) {
  NamedArrays values = load_safetensors(path);
  in_context(path.string(), [&] {
    std::vector<std::string> missing;
    for (const auto &[name, array] : ProgramState::of(program).variables.current()) {
      if (values.find(name)) continue;
      // Without a residual, as in a checkpoint of version 1, the stored weight is exact.
      if (is_optimizer_residual(name))
        values.set(name, Array::zeros(array.dtype(), array.shape()));
      else
        missing.push_back(quote(name));
    }
    if (!missing.empty()) fail("expected a value for each variable, got none for ", join(missing));
    program.set_variables(values);
  });
}

} // namespace sartor
