#include "reference/assumptions.h"

#include "base/message.h"
#include "runtime/engine.h"
#include "runtime/list.h"

namespace sartor {
namespace {

constexpr int64_t mixed_ranks = -1;

/// Any rank serves a list or an optional that holds no tensor.
int64_t rank_of(const PortValue &value) {
  List list = List::of(value);
  if (!list.is_present() || list.arrays().empty()) return 1;
  int64_t rank = list.arrays()[0].rank();
  bool agree =
      std::ranges::all_of(list.arrays(), [&](const Array &array) { return array.rank() == rank; });
  return agree ? rank : mixed_ranks;
}

bool is_same(const Array &a, const Array &b) {
  return a.shape() == b.shape() && std::equal(a.bytes(), a.bytes() + a.byte_size(), b.bytes());
}

} // namespace

const PortValue &Assumptions::given(const std::string &input, std::string_view what) const {
  static const PortValue nothing;
  if (!inputs_) throw NeedsInputs(message("the ", what, " of the input ", quote(input)));
  const PortValue *value = find_value(*inputs_, input);
  return value ? *value : nothing;
}

bool Assumptions::is_given(const std::string &input) {
  defaults_.insert(input);
  if (inputs_ && find_value(*inputs_, input)) overridden_.insert(input);
  return overridden_.contains(input);
}

TensorType Assumptions::ranked_type(const Port &input) {
  int64_t rank = ranks_[input.name] = rank_of(given(input.name, "rank"));
  TensorType type = input.type;
  if (rank == mixed_ranks) return type;
  type.rank_kind = RankKind::known;
  for (int64_t axis = 0; axis < rank; ++axis)
    type.shape.push_back(type.is_tensor() ? Dim(axis_symbol(input.name, axis)) : varying_size);
  return type;
}

Array Assumptions::value_of(const std::string &input) {
  return values_[input] = std::get<Array>(given(input, "value")).copy();
}

int64_t Assumptions::value_of(const Dim &size) {
  if (size.is_constant()) return size.value();
  if (!inputs_) throw NeedsInputs(message("the size ", size));
  return sizes_.emplace_back(size, size.substitute(bindings_).value()).second;
}

bool Assumptions::is_empty() const {
  return defaults_.empty() && ranks_.empty() && values_.empty() && sizes_.empty();
}

bool Assumptions::hold_for(const NamedValues &inputs, const Bindings &bindings) const {
  size_t overridden = 0;
  for (const auto &[name, value] : inputs) {
    if (defaults_.contains(name) && !overridden_.contains(name)) return false;
    overridden += overridden_.contains(name);
    if (auto entry = values_.find(name);
        entry != values_.end() && !is_same(entry->second, std::get<Array>(value)))
      return false;
  }
  auto has_rank = [&](const auto &entry) {
    const PortValue *value = find_value(inputs, entry.first);
    return rank_of(value ? *value : PortValue()) == entry.second;
  };
  auto has_size = [&](const auto &entry) {
    return entry.first.substitute(bindings) == entry.second;
  };
  return overridden == overridden_.size() && std::ranges::all_of(ranks_, has_rank) &&
         std::ranges::all_of(sizes_, has_size);
}

} // namespace sartor
