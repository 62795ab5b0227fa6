#include "backend/cpu/kernel.h"

#include "runtime/device/cpu/kernel_image.h"
#include "support/integer.h"
#include "support/platform/memory.h"

namespace sartor::codegen::cpu {
void Kernel::hold(const Tensor &outer, const Pointer &base, const Shape &strides) {
  held_[id_of(outer)] = {base, strides};
}

Access Kernel::access(const Tensor &outer, const StridedView &view) {
  if (auto held = held_.find(id_of(outer)); held != held_.end()) {
    const auto &[base, strides] = held->second;
    return {base, {view.shape, joined(Shape(view.shape.size() - strides.size(), 0), strides)}};
  }
  std::vector<KernelBuffer> &buffers = parts_.buffers;
  auto entry = std::ranges::find_if(buffers, [&](const KernelBuffer &buffer) {
    const auto *tensor = std::get_if<Tensor>(&buffer);
    return tensor && tensor->is(outer);
  });
  auto number = static_cast<int>(entry - buffers.begin());
  if (entry == buffers.end()) buffers.emplace_back(outer);
  return {code.buffer(number, outer.dtype()), view};
}

Access Kernel::read(const Tensor &tensor) {
  auto [outer, view] = region.resolve(tensor);
  return access(outer, view);
}

Access Kernel::output() { return access(region.stitched.result(), region.store); }

Pointer Kernel::add_constant(ConstantData data, DType dtype) {
  parts_.buffers.emplace_back(std::move(data));
  return code.buffer(static_cast<int>(parts_.buffers.size()) - 1, dtype);
}

Pointer Kernel::add_workspace(const Dim &elements, DType dtype) {
  parts_.buffers.emplace_back(Workspace{elements * dtype_size(dtype)});
  return code.buffer(static_cast<int>(parts_.buffers.size()) - 1, dtype);
}

void Kernel::announce_weights(int64_t part_count) {
  if (parts_.weights >= 0) return;
  parts_.weights = static_cast<int>(parts_.buffers.size()) - 1;
  parts_.weight_parts = part_count;
}

Pointer Kernel::weights_after(const Value &tile, const Pointer &next) {
  Value last_tile = code.header_field(offsetof(ScratchHeader, last_tile)).load();
  Value distance = code.header_field(offsetof(ScratchHeader, upcoming_weights)).load();
  Pointer upcoming = code.header_field(0).as(DType::uint8) + distance;
  return select(equal_to(tile, last_tile), upcoming.as(next.dtype), next);
}

Pointer Kernel::add_scratch(const Dim &elements, DType dtype) {
  Dim &used = parts_.scratch_bytes;
  Pointer start = code.scratch(DType::uint8) + code.size(used);
  used = used + round_up(elements * dtype_size(dtype), cache_line_bytes);
  return start.as(dtype);
}

Value Kernel::exchange_memo(const Value &key) {
  Pointer memo = add_scratch(1, DType::int64);
  once([&] { memo.store(code.size(-1)); });
  Value before = memo.load();
  memo.store(key);
  return before;
}

void Kernel::unless_cached(const Value &key, const std::function<void()> &fill) {
  code.when(equal_to(exchange_memo(key), key), nullptr, fill);
}

void Kernel::once(const std::function<void()> &body) {
  constexpr int max_flags = std::numeric_limits<int64_t>::digits;
  if (parts_.once_bits == max_flags)
    fail("internal error: a kernel has room for ", max_flags, " flags");
  Pointer memo = code.header_field(offsetof(ScratchHeader, memos));
  int64_t bit = int64_t{1} << parts_.once_bits++;
  Value pending = memo.load();
  code.when(0 < (pending & bit), [&] {
    memo.store(pending - bit);
    body();
  });
}

void Kernel::fail_where(const Value &is_bad, const Value &value, RunError run_error) {
  parts_.run_errors.push_back(std::move(run_error));
  auto number = static_cast<int>(parts_.run_errors.size());
  code.when(any_lane(is_bad), [&] {
    Value candidates = select(is_bad, convert(value, DType::int64), INT64_MIN);
    code.report(number, fold_lanes(candidates, [](Value a, Value b) { return max(a, b); }));
  });
}

void Kernel::for_each_tile(const Dim &count, const Dim &cost,
                           const std::function<void(const Value &)> &body) {
  parts_.tiles = count;
  parts_.cycles = cost;
  code.loop(code.first_tile(), code.end_tile(), 1, body);
}

Value Kernel::allow_row_split(const RowSplit &split) {
  parts_.row_split = split;
  Value chosen = code.header_field(offsetof(ScratchHeader, row_blocks)).load();
  return max(chosen, code.size(split.blocks));
}

} // namespace sartor::codegen::cpu
