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

void set_shape(sartor_output &entry, std::span<const int64_t> shape) {
  if (shape.size() > SARTOR_MAX_RANK)
    fail("the rank may be ", SARTOR_MAX_RANK, " at most, got ", shape.size());
  entry.rank = static_cast<int32_t>(shape.size());
  std::ranges::copy(shape, entry.shape);
}

/// The memory of an input or of an output.
struct Extent {
  uintptr_t start, end;
  /// For an output, its port's index; otherwise -1.
  int output;
};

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

CallerInputs::CallerInputs(const PortIndex &ports, std::span<const sartor_input> entries,
                           bool may_lack_data) {
  arrays.reserve(entries.size()); // So that the spans over it stay valid.
  auto name_at = [&](size_t i) { return name_of(entries[i].name, i, ports.ports); };
  inputs.reserve(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    std::string_view name = name_at(i);
    size_t first = arrays.size();
    int position = ports.find(name, i);
    bool gives_list = position >= 0 && ports.ports[position].type.is_list();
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

CallerOutputs::CallerOutputs(const PortIndex &ports, std::span<sartor_output> entries,
                             bool only_shapes)
    : ports_(ports.ports), entries_(entries), first_entries_(ports_.size(), -1),
      only_shapes_(only_shapes) {
  positions_.reserve(entries.size());
  for (sartor_output &entry : entries) {
    std::string_view name = name_of(entry.name, positions_.size(), ports_);
    int position = ports.find(name, positions_.size());
    if (position < 0) {
      std::vector<std::string> names;
      names.reserve(ports_.size());
      for (const Port &other : ports_) names.push_back(quote(other.name));
      fail("unknown output ", quote(name), ": expected one of ", names);
    }
    const Port *port = &ports_[position];
    if (first_entries_[position] < 0)
      first_entries_[position] = static_cast<int>(positions_.size());
    else if (!port->type.is_list())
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
  RunVector<Extent> extents;
  extents.reserve(inputs.size() + entries_.size());
  auto add = [&](const void *data, size_t bytes, int output) {
    auto start = reinterpret_cast<uintptr_t>(data);
    if (data && bytes > 0)
      extents.push_back({start, start + std::min<uintptr_t>(bytes, UINTPTR_MAX - start), output});
  };
  for (const ArrayView &input : inputs) add(input.bytes(), input.byte_size(), -1);
  for (size_t i = 0; i < entries_.size(); ++i)
    add(entries_[i].data, entries_[i].capacity, positions_[i]);
  std::ranges::sort(extents, {}, &Extent::start);
  // Inputs may overlap each other. So each extent is compared with the one that reaches furthest.
  Extent furthest{0, 0, -1};
  for (const Extent &next : extents) {
    if (auto [first, last] = std::minmax(next.output, furthest.output);
        next.start < furthest.end && last >= 0)
      fail("output ", quote(ports_[last].name),
           ": expected memory of its own, got some that overlaps ",
           first < 0 ? "an input" : "another output");
    if (next.end > furthest.end) furthest = next;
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
  return first_entries_[position] < 0 ? nullptr : fill(first_entries_[position], unplaced);
}

void CallerOutputs::foresee(int position, std::span<const int64_t> shape) {
  if (first_entries_[position] >= 0) set_shape(entries_[first_entries_[position]], shape);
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
