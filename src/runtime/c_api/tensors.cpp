#include "runtime/c_api/tensors.h"

#include "support/dtype/element.h"
#include "support/message.h"

namespace sartor::c_api {
namespace {

void expect_cpu(int32_t device, std::string_view name) {
  if (device != SARTOR_CPU) fail(quote(name), ": expected the device SARTOR_CPU, got ", device);
}

std::string_view name_of(const char *name, size_t position, const std::vector<Port> &ports) {
  if (name) return name;
  if (position >= ports.size())
    fail("expected a name for each entry past the ", ports.size(), " ports, got null for entry ",
         position);
  return ports[position].name;
}

bool is_list(const Signature &signature, std::string_view name) {
  auto port = std::ranges::find(signature.inputs, name, &Port::name);
  return port != signature.inputs.end() && port->type.is_list();
}

void set_shape(sartor_output &entry, std::span<const int64_t> shape) {
  if (shape.size() > SARTOR_MAX_RANK)
    fail("the rank may be ", SARTOR_MAX_RANK, " at most, got ", shape.size());
  entry.rank = static_cast<int32_t>(shape.size());
  std::ranges::copy(shape, entry.shape);
}

bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
  auto first = reinterpret_cast<uintptr_t>(a);
  auto second = reinterpret_cast<uintptr_t>(b);
  return a_bytes > 0 && b_bytes > 0 &&
         (first <= second ? second - first < a_bytes : first - second < b_bytes);
}

} // namespace

ArrayView view_of(const sartor_input &entry, std::string_view name, bool may_lack_data) {
  auto refuse = [&](const auto &...parts) { fail("input ", quote(name), ": ", parts...); };
  expect_cpu(entry.device, name);
  auto dtype = std::ranges::find(all_dtypes(), entry.dtype,
                                 [](DType known) { return static_cast<int32_t>(known); });
  if (dtype == all_dtypes().end())
    refuse("expected an element type such as SARTOR_FLOAT32, got the number ", entry.dtype);
  if (entry.rank < 0 || entry.rank > SARTOR_MAX_RANK)
    refuse("the rank must be from 0 to ", SARTOR_MAX_RANK, ", got ", entry.rank);
  if (entry.rank > 0 && !entry.shape) refuse("expected ", entry.rank, " sizes, got null");
  std::span shape(entry.shape, entry.rank);
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    refuse("sizes must not be negative, got ", shape);
  ArrayView array(*dtype, shape, static_cast<std::byte *>(const_cast<void *>(entry.data)));
  size_t given = entry.data ? entry.bytes : 0;
  if (std::cmp_less(given, array.byte_size()) && (entry.data || !may_lack_data))
    refuse("expected ", array.byte_size(), " bytes for ", array.type(), ", got ", given);
  return array;
}

CallerInputs::CallerInputs(const Signature &signature, std::span<const sartor_input> entries,
                           bool may_lack_data) {
  arrays.reserve(entries.size()); // So that the spans over it stay valid.
  auto name_at = [&](size_t i) { return name_of(entries[i].name, i, signature.inputs); };
  for (size_t i = 0; i < entries.size(); ++i) {
    std::string_view name = name_at(i);
    size_t first = arrays.size();
    bool gives_list = is_list(signature, name);
    if (!gives_list) {
      arrays.push_back(view_of(entries[i], name, may_lack_data));
    } else if (std::ranges::find(inputs, name, &NamedInput::name) == inputs.end()) {
      for (size_t item = i; item < entries.size(); ++item)
        if (name_at(item) == name && entries[item].rank != SARTOR_UNKNOWN)
          arrays.push_back(view_of(entries[item], name, may_lack_data));
    } else {
      continue;
    }
    inputs.push_back({name,
                      {gives_list ? InputValue::Kind::list : InputValue::Kind::tensor,
                       std::span(arrays).subspan(first)}});
  }
}

CallerOutputs::CallerOutputs(const std::vector<Port> &ports, std::span<sartor_output> entries,
                             bool only_shapes)
    : ports_(ports), entries_(entries), only_shapes_(only_shapes) {
  for (sartor_output &entry : entries) {
    std::string_view name = name_of(entry.name, positions_.size(), ports);
    auto port = std::ranges::find(ports, name, &Port::name);
    if (port == ports.end()) {
      std::vector<std::string> names;
      names.reserve(ports.size());
      for (const Port &other : ports) names.push_back(quote(other.name));
      fail("unknown output ", quote(name), ": expected one of ", names);
    }
    int position = static_cast<int>(port - ports.begin());
    if (!port->type.is_list() && contains(positions_, position))
      fail("expected each output once, got ", quote(name), " again");
    expect_cpu(entry.device, name);
    positions_.push_back(position);
    entry.dtype = static_cast<int32_t>(port->type.dtype);
    entry.rank = SARTOR_UNKNOWN;
    entry.bytes = SARTOR_UNKNOWN;
    entry.count = port->type.is_tensor() ? 1 : SARTOR_UNKNOWN;
  }
}

void CallerOutputs::expect_apart(std::span<const ArrayView> inputs) const {
  for (size_t i = 0; i < entries_.size(); ++i) {
    auto expect_clear = [&](const void *other, size_t bytes, std::string_view what) {
      if (entries_[i].data && other &&
          overlap(entries_[i].data, entries_[i].capacity, other, bytes))
        fail("output ", quote(ports_[positions_[i]].name),
             ": expected memory of its own, got some that overlaps ", what);
    };
    for (const ArrayView &input : inputs)
      expect_clear(input.bytes(), input.byte_size(), "an input");
    for (const sartor_output &other : entries_.first(i))
      expect_clear(other.data, other.capacity, "another output");
  }
}

std::byte *CallerOutputs::fill(size_t number, const ArrayView &array) {
  sartor_output &entry = entries_[number];
  entry.dtype = static_cast<int32_t>(array.dtype());
  set_shape(entry, array.shape());
  entry.bytes = array.byte_size();
  size_t room = entry.data ? entry.capacity : 0;
  if (std::cmp_less_equal(entry.bytes, room)) return static_cast<std::byte *>(entry.data);
  if (shortage_.empty() && !only_shapes_)
    shortage_ = message("output ", quote(ports_[positions_[number]].name), ": expected room for ",
                        entry.bytes, " bytes of ", array.type(), ", got ", room);
  return nullptr;
}

std::byte *CallerOutputs::place(int position, const ArrayView &unplaced) {
  auto entry = std::ranges::find(positions_, position);
  return entry == positions_.end() ? nullptr : fill(entry - positions_.begin(), unplaced);
}

void CallerOutputs::foresee(int position, std::span<const int64_t> shape) {
  if (auto entry = std::ranges::find(positions_, position); entry != positions_.end())
    set_shape(entries_[entry - positions_.begin()], shape);
}

void CallerOutputs::give(int position, const List &list, const TensorType &) {
  std::span items = list.is_present() ? list.items() : std::span<const List::Item>();
  size_t used = 0;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (positions_[i] != position) continue;
    entries_[i].count = list.is_present() ? std::ssize(items) : int64_t{SARTOR_UNKNOWN};
    entries_[i].bytes = 0;
    if (used++ >= items.size()) continue;
    const ArrayView &array = items[used - 1].array;
    if (std::byte *memory = fill(i, array)) std::copy_n(array.bytes(), array.byte_size(), memory);
  }
  if (used > 0 && used < items.size() && shortage_.empty())
    shortage_ = message("output ", quote(ports_[position].name), ": expected ", items.size(),
                        " entries for the list, got ", used);
}

} // namespace sartor::c_api
