// The functions of sartor/runtime.h. No exception leaves them.
#include "runtime/c_api/tensors.h"
#include "runtime/state/program_state.h"
#include "support/message.h"

#include <cstring>

namespace sartor::c_api {
namespace {

thread_local std::string last_error;

sartor_status report(sartor_status status, const char *text) noexcept {
  try {
    last_error = text;
  } catch (const std::bad_alloc &) {
    last_error = "out of memory"; // Fits the string without allocating.
  }
  return status;
}

template <typename Action>
sartor_status guarded(Action action) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(action())>)
      return action(), SARTOR_OK;
    else
      return action();
  } catch (const std::exception &error) {
    return report(SARTOR_FAILED, error.what());
  }
}

template <typename T>
T &required(T *pointer, std::string_view what) {
  if (!pointer) fail("expected ", what, ", got a null pointer");
  return *pointer;
}

template <typename T>
std::span<T> entries_of(T *first, size_t count) {
  if (count > 0) required(first, "an array of entries");
  return {first, count};
}

/// `earlier_sizes` are the struct's sizes in earlier releases. Fields from a later release are
/// rejected only if the caller has set them.
template <typename Options>
Options read_options(const Options *given, std::initializer_list<size_t> earlier_sizes = {}) {
  constexpr size_t max_bytes = 4096;
  Options options{};
  if (!given) return options;
  if ((given->size < sizeof(options) && !contains(earlier_sizes, given->size)) ||
      given->size > max_bytes)
    fail("expected options whose `size` is ", sizeof(options), ", got ", given->size);
  std::string_view all(reinterpret_cast<const char *>(given), given->size);
  if (all.find_first_not_of('\0', sizeof(options)) != std::string_view::npos)
    fail("expected the ", sizeof(options), " bytes of options that this release knows, got ",
         given->size, " with later ones set");
  std::memcpy(&options, given, std::min(given->size, sizeof(options)));
  return options;
}

sartor_status status_of(const CallerOutputs &outputs) {
  return outputs.shortage().empty() ? SARTOR_OK
                                    : report(SARTOR_BUFFER_TOO_SMALL, outputs.shortage().c_str());
}

struct Call {
  ProgramState *state = nullptr;
  Function *function = nullptr;
  std::span<const sartor_input> inputs;
  std::span<sartor_output> outputs;

  sartor_status run(bool only_shapes) const {
    auto workspace = function->workspaces.borrow();
    PoolAllocator::Scope scope(workspace->pool_allocator);
    CallerInputs given(function->input_index, inputs, only_shapes);
    CallerOutputs room(function->output_index, outputs, only_shapes);
    if (!only_shapes) room.expect_apart(given.arrays);
    state->run(*function, given.inputs, room);
    return status_of(room);
  }
};

struct QueuedCall {
  Call call;
  sartor_callback callback = nullptr;
  void *context = nullptr;

  void operator()() const {
    sartor_status status = guarded([&] { return call.run(false); });
    std::string text = status == SARTOR_OK ? "" : std::move(last_error);
    if (callback) callback(context, status, text.c_str());
  }
};

} // namespace
} // namespace sartor::c_api

using namespace sartor;
using namespace sartor::c_api;

struct sartor_program { // NOLINT(readability-identifier-naming): the name is C's.
  explicit sartor_program(Program loaded)
      : program(std::move(loaded)), state(ProgramState::of(program)) {
    variables = state.variables.ports();
    variable_index = std::make_unique<PortIndex>(variables);
    std::vector<const std::vector<Port> *> lists{&variables};
    for (const auto &function : state.code.functions) {
      const Signature &ports = function->signature;
      lists.insert(lists.end(), {&ports.inputs, &ports.default_inputs, &ports.outputs});
    }
    for (const std::vector<Port> *ports : lists)
      for (const Port &port : *ports) types[&port] = port.type.str();
  }

  Function &function(const char *name) const { return state.function(name ? name : main_function); }

  const std::vector<Port> &ports(const char *name, int32_t kind) const {
    switch (kind) {
    case SARTOR_INPUTS: return function(name).signature.inputs;
    case SARTOR_DEFAULT_INPUTS: return function(name).signature.default_inputs;
    case SARTOR_OUTPUTS: return function(name).signature.outputs;
    case SARTOR_VARIABLES: return variables;
    default: fail("expected a kind of port such as SARTOR_INPUTS, got the number ", kind);
    }
  }

  Call call(const sartor_run_options *options, const sartor_input *inputs, size_t input_count,
            sartor_output *outputs, size_t output_count) const {
    return {&state, &function(read_options(options).function), entries_of(inputs, input_count),
            entries_of(outputs, output_count)};
  }

  void wait() {
    if (!queue.exists()) return;
    if (queue.get().is_calling_thread())
      fail("expected a thread that may wait for the program's runs, got one of its callbacks");
    queue.get().wait();
  }

  Program program;
  ProgramState &state;
  std::vector<Port> variables;
  std::unique_ptr<PortIndex> variable_index;
  std::map<const Port *, std::string> types;
  PerProcess<RunQueue<QueuedCall>> queue;
};

namespace {

template <typename Make>
sartor_status make_program(sartor_program **result, Make make) {
  return guarded([&] {
    required(result, "a place for the program") = nullptr;
    *result = new sartor_program(make());
  });
}

LoadOptions load_options(const sartor_load_options *given) {
  sartor_load_options options = read_options(
      given, {offsetof(sartor_load_options, device), offsetof(sartor_load_options, map_file)});
  return {options.threads, options.cpu ? options.cpu : "", options.device ? options.device : "",
          options.map_file != 0};
}

} // namespace

const char *sartor_version() { return SARTOR_VERSION; }
const char *sartor_last_error() { return last_error.c_str(); }

sartor_status sartor_load(const char *path, const sartor_load_options *options,
                          sartor_program **program) {
  return make_program(
      program, [&] { return load_program(&required(path, "a path"), load_options(options)); });
}

sartor_status sartor_load_bytes(const void *bytes, size_t count, const sartor_load_options *options,
                                sartor_program **program) {
  return make_program(program, [&] {
    const std::byte &first = required(static_cast<const std::byte *>(bytes), "a package's bytes");
    return load_program(std::span(&first, count), load_options(options));
  });
}

sartor_status sartor_clone(const sartor_program *program, sartor_program **clone) {
  return make_program(clone, [&] { return required(program, "a program").program.clone(); });
}

sartor_status sartor_free(sartor_program *program) {
  return guarded([&] {
    if (program) program->wait();
    delete program;
  });
}

const char *sartor_cpu(const sartor_program *program) {
  return program ? program->program.cpu().c_str() : nullptr;
}

const char *sartor_function_name(const sartor_program *program, size_t index) {
  bool exists = program && index < program->state.code.functions.size();
  return exists ? program->state.code.functions[index]->name.c_str() : nullptr;
}

sartor_status sartor_port_count(const sartor_program *program, const char *function, int32_t kind,
                                size_t *count) {
  return guarded([&] {
    required(count, "a place for the count") =
        required(program, "a program").ports(function, kind).size();
  });
}

sartor_status sartor_get_port(const sartor_program *program, const char *function, int32_t kind,
                              size_t index, sartor_port *port) {
  return guarded([&] {
    const std::vector<Port> &ports = required(program, "a program").ports(function, kind);
    if (index >= ports.size()) fail("expected an index below ", ports.size(), ", got ", index);
    if (required(port, "a port").size < sizeof(*port))
      fail("expected a port whose `size` is ", sizeof(*port), ", got ", port->size);
    const TensorType &type = ports[index].type;
    if (type.shape.size() > SARTOR_MAX_RANK)
      fail("the rank may be ", SARTOR_MAX_RANK, " at most, got ", type);
    port->name = ports[index].name.c_str();
    port->type = program->types.at(&ports[index]).c_str();
    port->dtype = static_cast<int32_t>(type.dtype);
    port->container = static_cast<int32_t>(type.container);
    port->rank = type.is_ranked() ? static_cast<int32_t>(type.shape.size()) : SARTOR_UNKNOWN;
    std::ranges::transform(type.shape, port->shape, [](const Dim &size) {
      return size.is_constant() ? size.value() : int64_t{SARTOR_UNKNOWN};
    });
  });
}

sartor_status sartor_output_shapes(sartor_program *program, const sartor_run_options *options,
                                   const sartor_input *inputs, size_t input_count,
                                   sartor_output *outputs, size_t output_count) {
  return guarded([&] {
    return required(program, "a program")
        .call(options, inputs, input_count, outputs, output_count)
        .run(true);
  });
}

sartor_status sartor_run(sartor_program *program, const sartor_run_options *options,
                         const sartor_input *inputs, size_t input_count, sartor_output *outputs,
                         size_t output_count) {
  return guarded([&] {
    return required(program, "a program")
        .call(options, inputs, input_count, outputs, output_count)
        .run(false);
  });
}

sartor_status sartor_run_async(sartor_program *program, const sartor_run_options *options,
                               const sartor_input *inputs, size_t input_count,
                               sartor_output *outputs, size_t output_count,
                               sartor_callback callback, void *context) {
  return guarded([&] {
    Call call =
        required(program, "a program").call(options, inputs, input_count, outputs, output_count);
    program->queue.get().add({call, callback, context});
  });
}

sartor_status sartor_wait(sartor_program *program) {
  return guarded([&] { required(program, "a program").wait(); });
}

sartor_status sartor_get_variable(const sartor_program *program, sartor_output *value) {
  return guarded([&] {
    const Variables &variables = required(program, "a program").state.variables;
    size_t number = variables.number_of(&required(required(value, "an entry").name, "a name"));
    CallerOutputs room(*program->variable_index, {value, 1}, false);
    Variables::Memory memory = variables.snapshot()[number];
    ArrayView array = variables.view(number, memory);
    if (std::byte *target = room.place(static_cast<int>(number), array))
      variables.read(number, memory, target);
    return status_of(room);
  });
}

sartor_status sartor_set_variable(sartor_program *program, const sartor_input *value) {
  return guarded([&] {
    std::string_view name = &required(required(value, "an entry").name, "a name");
    required(program, "a program").state.variables.set({{{name, view_of(*value, name, false)}}});
  });
}

sartor_status sartor_reset_state(sartor_program *program) {
  return guarded([&] { required(program, "a program").state.variables.reset_state(); });
}
