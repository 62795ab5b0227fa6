#include "runtime/exec/function.h"

#include "support/message.h"

namespace sartor {
namespace {

constexpr size_t max_variants = 16;
/// Limited because each variant may hold a copy of the weights.
constexpr size_t max_guessed_variants = 8;

std::vector<int> slots_of(const std::vector<Port> &ports, const std::vector<Port> &slots) {
  PortIndex index(slots);
  std::vector<int> found;
  for (const Port &port : ports)
    if (found.emplace_back(index.find(port.name)) < 0)
      fail("expected a port of the function, got ", quote(port.name));
  return found;
}

bool is_same(const ArrayView &a, const ArrayView &b) {
  if (b.size() > 0 && !b.bytes())
    fail("expected the elements of a ", b.type(), " that chooses a variant, got a null pointer");
  return a.dtype() == b.dtype() && std::ranges::equal(a.shape(), b.shape()) &&
         std::equal(a.bytes(), a.bytes() + a.byte_size(), b.bytes());
}

bool agrees(const Guards &guards, const Findings &findings) {
  return guards.is_lenient == findings.needs_leniency &&
         std::ranges::all_of(guards.guesses, [&](const auto &guess) {
           auto found = findings.sizes.find(guess.first);
           return found == findings.sizes.end() || found->second == guess.second;
         });
}

} // namespace

PortIndex::PortIndex(const std::vector<Port> &ports) : ports(ports) {
  for (int i = 0; i < std::ssize(ports); ++i) positions_.emplace(ports[i].name, i);
}

int PortIndex::find(std::string_view name, size_t guess) const {
  if (guess < ports.size() && ports[guess].name == name) return static_cast<int>(guess);
  auto entry = positions_.find(name);
  return entry == positions_.end() ? -1 : entry->second;
}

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
  if (variants_.size() == 1 && variants_[0]->guards.is_empty() &&
      variants_[0]->guards.guesses.empty() && signature.default_inputs.empty())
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
    size_t slot = 0;
    if (int position = input_index.find(given, i); position >= 0)
      slot = position;
    else if (position = default_index.find(given); position >= 0)
      slot = signature.inputs.size() + position;
    else
      slot = &find_input(input_slots_, given) - input_slots_.data();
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

bool Function::needs_relaxing(std::span<const InputValue> slots) const {
  if (!signature.is_relaxable) return false;
  Symbols symbols;
  for (size_t slot = 0; slot < slots.size(); ++slot)
    if (slots[slot].is_given() && !fits(input_slots_[slot], slots[slot], symbols)) return true;
  return false;
}

void Function::expect_inputs(const std::vector<Port> &ports,
                             std::span<const InputValue> slots) const {
  Symbols symbols;
  for (size_t slot = 0; slot < slots.size(); ++slot)
    if (!is_default(slot) || slots[slot].is_given()) bind_input(ports[slot], slots[slot], symbols);
}

bool Function::serves(const Wired &variant, std::span<const InputValue> slots) const {
  const Guards &needed = variant.guards;
  if (slots.empty() && !input_slots_.empty()) return needed.is_empty();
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
  if (needed.sizes.empty() && !needed.has_relaxed_inputs) return true;
  Symbols symbols;
  for (size_t i = 0; i < variant.input_slots.size(); ++i)
    if (!fits(variant.engine->inputs[i], slots[variant.input_slots[i]], symbols)) return false;
  return std::ranges::all_of(needed.sizes, [&](const auto &entry) {
    return Polynomial::evaluate(entry.first, symbols) == entry.second;
  });
}

std::shared_ptr<const Function::Wired> Function::find(std::span<const InputValue> slots,
                                                      const Findings &findings) {
  bool is_relaxed = needs_relaxing(slots);
  std::scoped_lock lock(brief_mutex(this));
  auto found = std::ranges::find_if(variants_, [&](const auto &other) {
    return other->guards.has_relaxed_inputs == is_relaxed && agrees(other->guards, findings) &&
           serves(*other, slots);
  });
  if (found == variants_.end()) return nullptr;
  std::rotate(variants_.begin(), found, found + 1);
  return variants_.front();
}

std::shared_ptr<const Function::Wired> Function::variant_for(std::span<const InputValue> slots,
                                                             const Findings &findings) {
  bool is_relaxed = needs_relaxing(slots);
  if (only_ && !is_relaxed && !findings.needs_leniency) return only_;
  if (!is_relaxed) expect_inputs(input_slots_, slots);
  if (std::shared_ptr<const Wired> known = find(slots, findings)) return known;
  if (is_relaxed) expect_inputs(relaxed_ports(input_slots_, slots), slots);
  if (!compiler_) refuse_other_values(slots, findings);
  return find_or_compile(slots, findings);
}

bool Function::learn(const Variant &variant, const Error &error, Findings &findings) {
  const Guards &guards = variant.guards;
  // Guesses are checked in order, so the reported size is the true one. It is reported only once,
  // unless a loop changes it.
  if (const auto *wrong = dynamic_cast<const WrongGuess *>(&error))
    return wrong->index < guards.guesses.size() &&
           findings.sizes.emplace(guards.guesses[wrong->index].first, wrong->actual).second;
  return guards.is_too_strict(error) && !std::exchange(findings.needs_leniency, true);
}

void Function::compile_other_guesses(const Variant &first, std::span<const InputValue> slots) {
  if (!compiler_) return;
  // Each entry fixes a prefix of a variant's guesses, with the last guess of the prefix flipped.
  std::vector<Findings> queue;
  auto add_flips = [&](const Guards &guards, Findings fixed) {
    for (const auto &[name, value] : guards.guesses)
      if (fixed.sizes.emplace(name, value).second && queue.size() + 1 < max_guessed_variants)
        queue.emplace_back(fixed).sizes[name] = value == 0;
  };
  add_flips(first.guards, {first.guards.is_lenient, {}});
  for (size_t next = 0; next < queue.size(); ++next) // NOLINT(modernize-loop-convert): it grows.
    if (std::shared_ptr<const Wired> variant = find_or_compile(slots, queue[next]))
      add_flips(variant->guards, queue[next]);
}

std::shared_ptr<const Function::Wired> Function::find_or_compile(std::span<const InputValue> slots,
                                                                 const Findings &findings) {
  std::scoped_lock turn(compiling_.get());
  std::shared_ptr<const Wired> known = find(slots, findings);
  return known ? known : compile(slots, findings);
}

std::shared_ptr<const Function::Wired> Function::compile(std::span<const InputValue> slots,
                                                         const Findings &findings) {
  NamedValues values;
  VariantRequest request{.is_lenient = findings.needs_leniency, .guesses = findings.sizes};
  if (slots.size() == input_slots_.size()) request.inputs = &values;
  if (needs_relaxing(slots)) request.relaxed_inputs = relaxed_ports(input_slots_, slots);
  const auto &ports = request.relaxed_inputs.empty() ? input_slots_ : request.relaxed_inputs;
  for (size_t slot = 0; slot < slots.size(); ++slot)
    if (slots[slot].is_given()) {
      values.emplace_back(ports[slot].name, slots[slot].borrowed());
      bind_input(ports[slot], values.back().second, request.bindings);
    }
  Variant variant = compiler_(request);
  if (!variant.engine) return nullptr;
  std::shared_ptr<const Wired> fresh = wire(std::move(variant));
  std::shared_ptr<const Wired> evicted; // Destroyed after the lock is released.
  std::scoped_lock lock(brief_mutex(this));
  variants_.insert(variants_.begin(), fresh);
  if (variants_.size() > max_variants) {
    evicted = std::move(variants_.back());
    variants_.pop_back();
  }
  return fresh;
}

void Function::refuse_other_values(std::span<const InputValue> slots,
                                   const Findings &findings) const {
  constexpr std::string_view advice =
      "; the model takes such inputs, but a package only if they were run, or given to `prepare` "
      "(-i), before it was saved";
  try {
    expect_inputs(input_slots_, slots);
  } catch (const Error &error) {
    fail(error.what(), advice);
  }
  if (findings.needs_leniency)
    fail("expected operands of Concat that agree in shape and inputs that fill a pool's window, "
         "got others",
         advice);
  std::vector<std::string> held;
  for (const Variant &variant : variants()) held.push_back(variant.guards.str());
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
