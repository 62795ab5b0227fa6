#include "backend/gpu/kernel.h"

#include "backend/common/vector_math.h"
#include "passes/quantized/lazy_weights.h"
#include "support/dtype/bit_stream.h"
#include "support/integer.h"

namespace sartor::codegen::gpu {
namespace {

/// Smaller constants are not worth the shifts.
constexpr int64_t min_bit_stream_elements = 1 << 12;

bool is_same(const KernelBuffer &a, const KernelBuffer &b) {
  if (a.index() != b.index() || std::holds_alternative<ConstantData>(a)) return false;
  const auto *tensor = std::get_if<Tensor>(&a);
  return tensor ? tensor->is(std::get<Tensor>(b))
                : std::get<Workspace>(a).number == std::get<Workspace>(b).number;
}

Workspace workspace_of(const Kernel::Scratch &scratch) {
  return {scratch.elements * dtype_size(scratch.dtype), scratch.number};
}

ConstantData repacked(const Tensor &source, int bits, const std::optional<StridedView> &view) {
  StridedView layout = view ? *view : StridedView::dense(source.shape());
  Ints shape = evaluate(layout.shape, {});
  auto write = [bits, layout](const std::vector<Array> &sources, std::byte *target) {
    Array dense = ConstantView{sources[0], layout}.dense();
    copy_elements(bits < 8 ? packed_stream(dense, bits) : dense, target);
  };
  int64_t word = sizeof(uint32_t);
  return {bits < 8 ? round_up(packed_size(shape, bits), word) + word
                   : element_count(shape) * dtype_size(source.dtype()),
          {source},
          write,
          nullptr,
          layout_key("dense", bits, layout.shape, layout.strides, layout.offset),
          true};
}

} // namespace

Memory Kernel::add(const KernelBuffer &buffer, DType dtype, bool is_written) {
  auto entry = std::ranges::find_if(
      buffers, [&](const KernelBuffer &other) { return is_same(buffer, other); });
  auto number = static_cast<int>(entry - buffers.begin());
  if (entry == buffers.end()) buffers.push_back(buffer);
  if (is_written && !contains(written, number)) written.push_back(number);
  return code.buffer(number, dtype);
}

Memory Kernel::read(const Tensor &outer) {
  bool is_large_constant = match<ops::Constant>(outer) &&
                           element_count(outer.shape()).value() >= min_bit_stream_elements;
  return is_large_constant ? read_constant(outer, dtype_bits(outer.dtype()))
                           : add(outer, outer.dtype(), false);
}
Memory Kernel::write(const Tensor &outer) { return add(outer, outer.dtype(), true); }
Memory Kernel::read(const Scratch &scratch) {
  return add(workspace_of(scratch), scratch.dtype, false);
}
Memory Kernel::write(const Scratch &scratch) {
  return add(workspace_of(scratch), scratch.dtype, true);
}

Memory Kernel::read_constant(const Tensor &outer, int bits,
                             const std::optional<StridedView> &view) {
  if (!view && bits >= 8) return add(outer, outer.dtype(), false);
  if (auto known = packed_.find(id_of(outer)); !view && known != packed_.end())
    return known->second;
  Memory memory = add(repacked(outer, bits, view), outer.dtype(), false);
  memory.field_bits = bits < 8 ? bits : 0;
  if (!view) packed_[id_of(outer)] = memory;
  return memory;
}

void Kernel::fail_where(const Value &is_bad, const Value &value, RunError run_error) {
  auto number = std::ranges::find_if(run_errors,
                                     [&](const RunError &other) {
                                       return other.source_loc == run_error.source_loc &&
                                              other.rule == run_error.rule &&
                                              other.limit == run_error.limit;
                                     }) -
                run_errors.begin();
  bool is_real = run_error.is_real = is_float(value.dtype);
  if (number == std::ssize(run_errors)) run_errors.push_back(std::move(run_error));
  code.when(is_bad, [&] {
    Memory records = code.run_errors();
    records.store(2 * number, code.number(dtype_bits(value.dtype), DType::int64));
    records.store(2 * number + 1, is_real ? bits_of(value) : value);
  });
}

Value Kernel::checked_index(const Value &given, const SourceLoc &source_loc, const Dim &size) {
  // Add in the index's own type: lavapipe 22.3 gets the sum wrong for a widened negative int32.
  Value limit = convert(code.size(size), given.dtype);
  Value from_end = given + limit;
  Value index = select(given < 0, from_end, given);
  Value is_valid = is_within(index, limit);
  Value wide = convert(given, DType::int64);
  fail_where(equal_to(is_valid, false), wide,
             {source_loc, "index {} is out of range for an axis of size {}", size});
  return select(is_valid, convert(index, DType::int32), -1);
}

void Kernel::for_each(const Dim &count, const std::function<void(const Value &)> &body) {
  tiles = ceil_divide(count, code.threads);
  Value index = code.tile() * code.threads;
  index = index + code.thread();
  code.when(is_within(index, code.size(count)), [&] { body(index); });
}

std::string Kernel::finish() {
  if (!code.has_loops()) return code.finish();
  // Detects a driver that cuts loops short; see `vulkan::loop_probe_count`.
  Memory records = code.run_errors();
  int64_t place = 2 * std::ssize(run_errors);
  code.when(0 < Value{&code, records.handle, DType::uint64}, [&] {
    Value count = convert(records.load(place + 1), DType::int32);
    Value iterations =
        code.loop(0, count, 1, {code.number(0, DType::int32)},
                  [](const Value &, const Values &done) { return Values{done[0] + 1}; })[0];
    code.when(iterations < count, [&] { records.store(place, code.number(1, DType::int64)); });
  });
  return code.finish();
}

} // namespace sartor::codegen::gpu
