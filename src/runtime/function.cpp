#include "runtime/function.h"

#include "base/message.h"

namespace sartor {
namespace {

constexpr size_t most_variants = 16;

std::vector<int> slots_of(const std::vector<Port> &ports, const std::vector<Port> &slots) {
  std::map<std::string_view, int> numbers;
  for (int i = 0; i < std::ssize(slots); ++i) numbers.emplace(slots[i].name, i);
  std::vector<int> found;
  for (const Port &port : ports) {
    auto entry = numbers.find(port.name);
    if (entry == numbers.end()) fail("expected a port of the function, got ", quote(port.name));
    found.push_back(entry->second);
  }
  return found;
}

bool is_same(const ArrayView &a, const ArrayView &b) {
  if (b.size() > 0 && !b.bytes())
    fail("expected the elements of a ", b.type(), " that chooses a variant, got a null pointer");
  return a.dtype() == b.dtype() && std::ranges::equal(a.shape(), b.shape()) &&
         std::equal(a.bytes(), a.bytes() + a.byte_size(), b.bytes());
}

} // namespace

Function::Function(std::string name, Signature ports, const std::vector<Port> &variables,
                   std::vector<Variant> variants, VariantCompiler compiler)
    : name(std::move(name)), signature(std::move(ports)),
      input_slots_(joined(signature.inputs, signature.default_inputs, variables)),
      output_slots_(joined(signature.outputs, variables)), compiler_(std::move(compiler)),
      may_assign_(compiler_ && !variables.empty()) {
  for (Variant &variant : variants) {
    may_assign_ = may_assign_ || variant.engine->outputs.size() > signature.outputs.size();
    variants_.push_back(wire(std::move(variant)));
  }
  if (variants_.size() == 1 && variants_[0]->conditions.is_empty() &&
      signature.default_inputs.empty())
    only_ = variants_[0];
}

std::shared_ptr<const Function::Wired> Function::wire(Variant variant) const {
  std::vector<int> inputs = slots_of(variant.engine->inputs, input_slots_);
  std::vector<int> outputs = slots_of(variant.engine->outputs, output_slots_);
  return std::make_shared<Wired>(Wired{std::move(variant), inputs, outputs});
}

RunVector<InputValue> Function::Wired::inputs_among(std::span<const InputValue> slots) const {
  RunVector<InputValue> values;
  values.reserve(input_slots.size());
  for (int slot : input_slots) values.push_back(slots[slot]);
  return values;
}

RunVector<InputValue> Function::arrange(std::span<const NamedInput> inputs) const {
  RunVector<InputValue> slots(input_slots_.size());
  size_t visible = signature.inputs.size() + signature.default_inputs.size();
  for (size_t i = 0; i < inputs.size(); ++i) {
    std::string_view given = inputs[i].name;
    bool is_in_place = i < visible && input_slots_[i].name == given;
    size_t slot = is_in_place ? i : &find_input(input_slots_, given) - input_slots_.data();
    if (slot >= visible || slots[slot].is_given())
      fail("expected each input once, got ", quote(given), " again");
    slots[slot] = inputs[i].value;
  }
  return slots;
}

bool Function::is_default(size_t slot) const {
  return slot >= signature.inputs.size() &&
         slot < signature.inputs.size() + signature.default_inputs.size();
}

bool Function::serves(const Wired &variant, std::span<const InputValue> slots) const {
  const Conditions &needed = variant.conditions;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    const std::string &input = input_slots_[slot].name;
    const InputValue &value = slots[slot];
    if (is_default(slot) && value.is_given() != needed.overridden.contains(input)) return false;
    if (auto rank = needed.ranks.find(input);
        rank != needed.ranks.end() && rank->second != rank_of(value))
      return false;
    if (auto array = needed.values.find(input);
        array != needed.values.end() &&
        (value.arrays.size() != 1 || !is_same(array->second, value.arrays[0])))
      return false;
  }
  if (needed.sizes.empty()) return true;
  Symbols symbols = bind_inputs(variant.engine->inputs, variant.inputs_among(slots));
  return std::ranges::all_of(needed.sizes, [&](const auto &entry) {
    return Polynomial::evaluate(entry.first, symbols) == entry.second;
  });
}

std::shared_ptr<const Function::Wired> Function::find(std::span<const InputValue> slots) {
  std::scoped_lock lock(brief_mutex(this));
  auto found = std::ranges::find_if(variants_, [&](auto &other) { return serves(*other, slots); });
  if (found == variants_.end()) return nullptr;
  std::rotate(variants_.begin(), found, found + 1);
  return variants_.front();
}

std::shared_ptr<const Function::Wired> Function::variant_for(std::span<const InputValue> slots) {
  if (only_) return only_;
  Symbols symbols;
  for (size_t slot = 0; slot < slots.size(); ++slot)
    if (!is_default(slot) || slots[slot].is_given())
      bind_input(input_slots_[slot], slots[slot], symbols);
  if (std::shared_ptr<const Wired> known = find(slots)) return known;
  if (!compiler_) refuse_other_values();
  std::scoped_lock turn(compiling_.get());
  std::shared_ptr<const Wired> known = find(slots);
  return known ? known : compile(slots);
}

std::shared_ptr<const Function::Wired> Function::compile(std::span<const InputValue> slots) {
  NamedValues values;
  Bindings bindings;
  for (size_t slot = 0; slot < slots.size(); ++slot)
    if (slots[slot].is_given()) {
      values.emplace_back(input_slots_[slot].name, slots[slot].borrowed());
      bind_input(input_slots_[slot], values.back().second, bindings);
    }
  std::shared_ptr<const Wired> fresh = wire(compiler_(values, bindings));
  std::shared_ptr<const Wired> evicted; // Dropped only after the lock.
  std::scoped_lock lock(brief_mutex(this));
  variants_.insert(variants_.begin(), fresh);
  if (variants_.size() > most_variants) {
    evicted = std::move(variants_.back());
    variants_.pop_back();
  }
  return fresh;
}

void Function::refuse_other_values() const {
  std::vector<std::string> held;
  for (const Variant &variant : variants()) held.push_back(variant.conditions.str());
  std::ranges::sort(held);
  fail("expected inputs that the package was compiled for (", join(held, "; or "),
       "), got others; a package holds only the variants that were compiled before it was saved");
}

std::vector<Variant> Function::variants() const {
  std::vector<std::shared_ptr<const Wired>> held;
  {
    std::scoped_lock lock(brief_mutex(this));
    held = variants_;
  }
  std::vector<Variant> copies;
  copies.reserve(held.size());
  for (const auto &variant : held) copies.push_back(static_cast<const Variant &>(*variant));
  return copies;
}

} // namespace sartor
