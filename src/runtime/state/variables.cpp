#include "runtime/state/variables.h"

#include "runtime/device/device.h"
#include "sartor/program.h"
#include "support/message.h"
#include "support/platform/memory.h"
#include "support/platform/zero_pages.h"

#include <cstring>

namespace sartor {
namespace {

int64_t int64_at(const std::byte *bytes) {
  int64_t value = 0;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

bool is_state_length(const Variables::NamedView &named) {
  return named.first == state_length && named.second.dtype() == DType::int64 &&
         named.second.shape().empty();
}

} // namespace

Variables::Variables(const NamedArrays &initial, const std::vector<std::string> &fixed_state,
                     hal::Device *gpu)
    : gpu_(gpu) {
  std::vector<hal::Transfer> uploads;
  for (const auto &[name, array] : initial) {
    Entry &entry = entries_.emplace_back(
        Entry{name, array.dtype(), array.shape(), {std::make_shared<Array>(array), array.bytes()}});
    entry.is_fixed_state = contains(fixed_state, name);
    if (!gpu || !stays_on_device(entry.dtype, entry.shape)) continue;
    entry.value = gpu->allocate(array.byte_size());
    entry.is_initial = false;
    entry.is_on_device = true;
    uploads.push_back({array.bytes(), entry.value.get(), array.byte_size()});
  }
  if (!uploads.empty()) gpu->upload(uploads);
}

RunVector<Variables::Memory> Variables::snapshot() const {
  RunVector<Memory> values;
  if (entries_.empty()) return values;
  values.reserve(entries_.size());
  std::scoped_lock gate(gate_.get());
  std::scoped_lock lock(brief_mutex(this));
  for (const Entry &entry : entries_) values.push_back(entry.value);
  return values;
}

ArrayView Variables::view(size_t number, const Memory &memory) const {
  return {entries_[number].dtype, entries_[number].shape,
          is_on_device(number) ? nullptr : memory.get()};
}

void Variables::read(size_t number, const Memory &memory, std::byte *target) const {
  int64_t bytes = view(number, memory).byte_size();
  if (is_on_device(number))
    gpu_->download({memory.get(), target, bytes});
  else
    std::copy_n(memory.get(), bytes, target);
}

Array Variables::as_array(size_t number, const Memory &memory) const {
  const Entry &entry = entries_[number];
  if (!entry.is_on_device) return Array::view(entry.dtype, entry.shape, memory.get(), memory);
  Array copy = Array::empty(entry.dtype, entry.shape);
  read(number, memory, copy.bytes());
  return copy;
}

NamedArrays Variables::current() const {
  std::vector<NamedArrays::Entry> arrays;
  for (const Memory &memory : snapshot())
    arrays.emplace_back(entries_[arrays.size()].name, as_array(arrays.size(), memory));
  return NamedArrays::from(std::move(arrays));
}

Array Variables::current(std::string_view name) const {
  size_t number = number_of(name);
  return as_array(number, snapshot()[number]);
}

std::vector<Port> Variables::ports() const {
  std::vector<Port> ports;
  ports.reserve(entries_.size());
  for (const Entry &entry : entries_)
    ports.push_back({entry.name, {entry.dtype, to_shape(entry.shape)}});
  return ports;
}

size_t Variables::number_of(std::string_view name) const {
  auto entry = std::ranges::find(entries_, name, &Entry::name);
  if (entry == entries_.end()) current().at(name); // Throws, and lists the names.
  return entry - entries_.begin();
}

RunVector<size_t> Variables::state_to_clear(const ArrayView &length,
                                            std::span<const size_t> given) const {
  RunVector<size_t> numbers;
  for (size_t number = 0; number < entries_.size(); ++number)
    if (entries_[number].is_fixed_state && !contains(given, number)) numbers.push_back(number);
  int64_t wanted = int64_at(length.bytes());
  if (wanted == 0 || numbers.empty()) return numbers;
  int64_t now = int64_at(entries_[number_of(state_length)].value.get());
  if (wanted != now)
    fail("variable ", quote(state_length), ": expected 0 or its value ", now, ", got ", wanted,
         ". The state ", quote(entries_[numbers[0]].name),
         " has a fixed shape and cannot follow: give its value for that length in the same call");
  return {};
}

void Variables::set(std::span<const NamedView> values) {
  auto length = std::ranges::find_if(values, is_state_length);
  // A program whose states all have fixed shapes has no length variable, but still accepts a length
  // of 0 as a reset.
  if (values.size() == 1 && length != values.end() && int64_at(length->second.bytes()) == 0 &&
      std::ranges::any_of(entries_, &Entry::is_fixed_state))
    return reset_state();
  RunVector<size_t> numbers;
  for (const auto &[name, value] : values) {
    const Entry &entry = entries_[numbers.emplace_back(number_of(name))];
    if (value.dtype() != entry.dtype || !std::ranges::equal(value.shape(), entry.shape))
      fail("variable ", quote(name), ": expected ", entry.dtype, entry.shape, ", got ",
           value.type());
  }
  std::scoped_lock lock(writer_mutex());
  RunVector<size_t> cleared;
  if (length != values.end()) cleared = state_to_clear(length->second, numbers);
  RunVector<hal::Transfer> uploads;
  for (auto number = numbers.begin(); const auto &[name, value] : values) {
    std::span<const std::byte> bytes(value.bytes(), value.byte_size());
    if (is_on_device(*number))
      uploads.push_back({value.bytes(), spare(*number), value.byte_size()});
    else if (is_sparse(value_bytes(*number)) && is_mostly_zeros(bytes))
      entries_[*number].spare = sparse_copy(bytes);
    else
      std::copy_n(value.bytes(), value.byte_size(), spare(*number));
    ++number;
  }
  if (!uploads.empty()) gpu_->upload(uploads);
  for (size_t number : cleared) clear_spare(numbers.emplace_back(number));
  commit(numbers);
}

void Variables::reset_state() {
  std::scoped_lock lock(writer_mutex());
  RunVector<size_t> numbers;
  for (size_t number = 0; number < entries_.size(); ++number)
    if (entries_[number].is_fixed_state || entries_[number].name == state_length)
      clear_spare(numbers.emplace_back(number));
  commit(numbers);
}

void Variables::clear_spare(size_t number) {
  int64_t bytes = view(number, nullptr).byte_size();
  if (is_on_device(number))
    gpu_->upload(std::array{hal::Transfer{shared_zeros(bytes).get(), spare(number), bytes}});
  else if (is_sparse(value_bytes(number)))
    entries_[number].spare = shared_zeros(bytes);
  else
    std::fill_n(spare(number), bytes, std::byte());
}

std::span<const std::byte> Variables::value_bytes(size_t number) const {
  return {entries_[number].value.get(), static_cast<size_t>(view(number, nullptr).byte_size())};
}

std::byte *Variables::unshared(size_t number) {
  Entry &entry = entries_[number];
  // The other holder is the run's own snapshot.
  if (entry.is_initial || entry.value.use_count() != 2) return nullptr;
  entry.spare.reset();
  return Memory(entry.value).get(); // See `spare`.
}

std::byte *Variables::spare(size_t number) {
  Memory &memory = entries_[number].spare;
  // A `set` that threw may have left `shared_zeros` here.
  if (int64_t bytes = view(number, nullptr).byte_size();
      memory.use_count() != 1 || is_shared_zeros({memory.get(), static_cast<size_t>(bytes)}))
    memory = is_on_device(number) ? gpu_->allocate(bytes) : allocate(bytes);
  // Destroying a copy of the pointer orders the last reader's loads before our stores. Reading
  // `use_count` alone would not.
  return Memory(memory).get();
}

std::byte *Variables::spare_copy(size_t number) {
  std::span<const std::byte> value = value_bytes(number);
  if (std::ssize(value) >= min_sparse_bytes)
    return (entries_[number].spare = sparse_copy(value)).get();
  std::byte *copy = spare(number);
  std::ranges::copy(value, copy);
  return copy;
}

void Variables::commit(std::span<const size_t> numbers) {
  if (numbers.empty()) return;
  {
    std::scoped_lock lock(brief_mutex(this));
    for (size_t number : numbers) entries_[number].value.swap(entries_[number].spare);
  }
  for (size_t number : numbers) {
    bool is_cleared = !is_on_device(number) && is_shared_zeros(value_bytes(number));
    if (std::exchange(entries_[number].is_initial, is_cleared) || is_cleared)
      entries_[number].spare.reset();
  }
}

std::vector<Port> variable_ports(const NamedArrays &values) {
  std::vector<Port> ports;
  for (const auto &[name, array] : values)
    ports.push_back({variable_port_name(name), type_of(array)});
  return ports;
}

} // namespace sartor
