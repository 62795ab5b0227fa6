#include "tensor_program.h"

#include "runtime/state/program_state.h"
#include "support/dtype/element.h"
#include "support/message.h"

#include <map>
#include <nanobind/stl/vector.h>

namespace sartor {
namespace {

namespace nb = nanobind;

/// Interned once, since a call looks them up for every tensor.
struct TensorMembers {
  static const TensorMembers &get() {
    static const TensorMembers members;
    return members;
  }

  nb::handle shape = PyUnicode_InternFromString("shape");
  nb::handle stride = PyUnicode_InternFromString("stride");
  nb::handle dtype = PyUnicode_InternFromString("dtype");
  nb::handle is_neg = PyUnicode_InternFromString("is_neg");
  nb::handle is_conj = PyUnicode_InternFromString("is_conj");
  // `data_ptr` would count as a write; see sartor/torch/_watch.py.
  nb::handle address = PyUnicode_InternFromString("const_data_ptr");
};

std::byte *address_of_tensor(nb::handle tensor) {
  return static_cast<std::byte *>(
      PyLong_AsVoidPtr(tensor.attr(TensorMembers::get().address)().ptr()));
}

/// Fills `shape` with the sizes in `order`. Returns the elements, or nothing unless they are dense
/// in that order and need no negation or conjugation, which PyTorch may keep as a flag.
std::optional<std::byte *> dense_elements(nb::handle tensor, const Ints &order, DType dtype,
                                          std::span<int64_t> shape) {
  const TensorMembers &members = TensorMembers::get();
  auto sizes = nb::cast<nb::tuple>(tensor.attr(members.shape));
  auto strides = nb::cast<nb::tuple>(tensor.attr(members.stride)());
  if (sizes.size() != order.size())
    fail("expected a tensor of rank ", order.size(), ", got one of rank ", sizes.size());
  bool is_dense = true;
  int64_t count = 1;
  for (size_t axis = order.size(); axis-- > 0; count *= shape[axis]) {
    shape[axis] = nb::cast<int64_t>(sizes[order[axis]]);
    is_dense = is_dense && (shape[axis] == 1 || nb::cast<int64_t>(strides[order[axis]]) == count);
  }
  if (count == 0) return nullptr;
  if (!is_dense || nb::cast<bool>(tensor.attr(members.is_neg)()) ||
      (is_complex(dtype) && nb::cast<bool>(tensor.attr(members.is_conj)())))
    return std::nullopt;
  std::byte *elements = address_of_tensor(tensor); // Null for a tensor that is zero by definition.
  return elements ? std::optional(elements) : std::nullopt;
}

/// One call's inputs, which point into the tensors.
class TensorInputs {
public:
  explicit TensorInputs(const std::vector<Port> &ports) {
    size_t words = 0;
    for (const Port &port : ports) words += port.type.shape.size() + 1;
    // The views point into these, so they must not grow.
    words_.reserve(words);
    views_.reserve(ports.size());
    inputs.reserve(ports.size());
  }

  void add_number(const Port &port, nb::handle number) {
    ArrayView view(port.type.dtype, {}, reinterpret_cast<std::byte *>(&words_.emplace_back()));
    if (is_float(view.dtype()))
      set_element(view, 0, nb::cast<double>(number));
    else
      set_element(view, 0, nb::cast<int64_t>(nb::int_(number)));
    add(port, view);
  }

  void add_tensor(const Port &port, nb::handle tensor, const TensorProgram::Source &source,
                  nb::handle dense_copy) {
    if (nb::object dtype = tensor.attr(TensorMembers::get().dtype); !dtype.is(source.dtype))
      fail("input ", quote(port.name), ": expected ", port.type, ", got ", nb::str(dtype).c_str());
    words_.resize(words_.size() + source.order.size());
    std::span shape = std::span(words_).last(source.order.size());
    std::optional<std::byte *> elements =
        dense_elements(tensor, source.order, port.type.dtype, shape);
    if (!elements) {
      copies_.push_back(dense_copy(tensor, source.order));
      elements = address_of_tensor(copies_.back());
    }
    add(port, {port.type.dtype, shape, *elements});
  }

  RunVector<NamedInput> inputs;

private:
  void add(const Port &port, const ArrayView &view) {
    inputs.push_back({port.name, {InputValue::Kind::tensor, {&views_.emplace_back(view), 1}}});
  }

  /// The tensors' shapes, and the numbers.
  RunVector<int64_t> words_;
  RunVector<ArrayView> views_;
  std::vector<nb::object> copies_;
};

class TensorOutputs : public OutputSink {
public:
  TensorOutputs(size_t count, nb::handle allocate) : allocate_(allocate) {
    for (size_t i = 0; i < count; ++i) tensors.append(nb::none());
  }

  std::byte *place(int position, const ArrayView &unplaced) override {
    nb::gil_scoped_acquire acquire;
    nb::object tensor = allocate_(position, Ints(unplaced.shape().begin(), unplaced.shape().end()));
    tensors[position] = tensor;
    // Null would tell the run to discard the output.
    return unplaced.size() == 0 ? nothing_.data() : address_of_tensor(tensor);
  }
  void give(int /*position*/, const List & /*list*/, const TensorType &type) override {
    fail("expected a tensor as an output, got ", type);
  }

  nb::list tensors;

private:
  nb::handle allocate_;
  alignas(cache_line_bytes) std::array<std::byte, cache_line_bytes> nothing_{};
};

/// All programs share these, so that a model in many pieces has one set of workers. The caller must
/// hold the GIL.
ThreadPool &pool_for_tensors(int threads) {
  static auto &pools = *new std::map<int, SharedPool>; // Threads must not be joined at exit.
  SharedPool &pool = pools[threads];
  if (!pool) pool = make_thread_pool(threads);
  return pool->get();
}

} // namespace

TensorProgram::TensorProgram(Program program, std::vector<Source> sources, nb::callable dense_copy,
                             nb::callable allocate)
    : program_(std::move(program)), sources_(std::move(sources)),
      dense_copy_(std::move(dense_copy)), allocate_(std::move(allocate)) {
  if (sources_.size() != program_.inputs().size())
    fail("expected sources for ", program_.inputs().size(), " inputs, got ", sources_.size());
}

nb::list TensorProgram::run(const nb::tuple &arguments, int threads, const OpenMp *openmp) const {
  ProgramState &state = ProgramState::of(program_);
  Function &function = state.function(main_function);
  auto workspace = function.workspaces.borrow();
  PoolAllocator::Scope scope(workspace->pool_allocator);
  const std::vector<Port> &ports = function.signature.inputs;
  TensorInputs inputs(ports);
  for (size_t i = 0; i < ports.size(); ++i) {
    const Source &source = sources_[i];
    if (source.position >= arguments.size())
      fail("expected more than ", source.position, " arguments, got ", arguments.size());
    if (source.dtype.is_none())
      inputs.add_number(ports[i], arguments[source.position]);
    else
      inputs.add_tensor(ports[i], arguments[source.position], source, dense_copy_);
  }
  TensorOutputs outputs(function.signature.outputs.size(), allocate_);
  ThreadPool *pool = openmp && threads > 1 ? nullptr : &pool_for_tensors(threads);
  {
    nb::gil_scoped_release release;
    auto work = [&] { state.run(function, inputs.inputs, outputs); };
    if (pool) {
      ThreadTeam team;
      team.enter(*pool);
      TileRunnerOverride borrowing(team);
      work();
    } else {
      openmp->run(threads, work);
    }
  }
  return outputs.tensors;
}

} // namespace sartor
