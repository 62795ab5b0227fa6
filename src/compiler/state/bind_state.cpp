// A growing state, such as a key/value cache, becomes a variable with a fixed capacity, and the
// model sees the part that is in use. Appending is then a partial update of a variable, which a
// back end can do in place.
#include "sartor/state.h"

#include "compiler/pinned_copy.h"
#include "compiler/state/attention_masks.h"
#include "compiler/variants.h"
#include "graph/rebuild.h"
#include "graph/rules.h"
#include "runtime/exec/inputs.h"
#include "support/dtype/sparse_array.h"
#include "support/shape/polynomial.h"

namespace sartor {
namespace {

constexpr int64_t max_separate_writes = 64;

struct Pair {
  Port input, output;
  /// The axis along which the state grows.
  std::optional<int64_t> axis = {};
};

/// The text that `*` stands for, if the name fits the pattern.
std::optional<std::string> matched(std::string_view name, std::string_view pattern) {
  size_t star = pattern.find('*');
  if (name == pattern) return star == std::string::npos ? "" : "*";
  if (star == std::string::npos || name.size() + 1 < pattern.size() ||
      !name.starts_with(pattern.substr(0, star)) || !name.ends_with(pattern.substr(star + 1)))
    return std::nullopt;
  return std::string(name.substr(star, name.size() + 1 - pattern.size()));
}

std::vector<std::string> names_in(const std::vector<Port> &ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port &port : ports) names.push_back(quote(port.name));
  return names;
}

/// The axis whose output size is an expression of the input's size, or failing that, an axis whose
/// sizes differ.
std::optional<int64_t> growing_axis(const TensorType &input, const TensorType &output) {
  if (!input.is_tensor() || !input.is_ranked() || !output.is_tensor() ||
      input.dtype != output.dtype || input.shape.size() != output.shape.size())
    fail("expected tensors of one element type and rank, got ", input, " and ", output);
  std::optional<int64_t> found, other;
  for (int64_t axis = 0; axis < std::ssize(input.shape); ++axis) {
    const Dim &before = input.shape[axis], &after = output.shape[axis];
    if (before.is_constant() || before == after) continue;
    if (axis > 0 && !after.is_constant()) other = axis;
    if (axis > 0 && contains(symbols_in(after), before.symbol())) found = axis;
  }
  return found ? found : other;
}

std::vector<Pair> find_pairs(const Graph &graph,
                             const std::map<std::string, std::string> &patterns) {
  std::vector<Pair> pairs;
  std::vector<Port> inputs = graph.inputs(), outputs = graph.outputs();
  if (patterns.empty()) fail("expected an input and an output to bind as state, got none");
  for (const auto &[from, to] : patterns) {
    size_t count = pairs.size();
    for (const Port &input : inputs) {
      std::optional<std::string> part = matched(input.name, from);
      if (!part) continue;
      std::string name = to;
      if (size_t star = name.find('*'); star != std::string::npos && contains(from, '*'))
        name.replace(star, 1, *part);
      auto output = std::ranges::find(outputs, name, &Port::name);
      if (output == outputs.end())
        fail("unknown output ", quote(name), " for the state ", quote(input.name), ": expected ",
             join(names_in(outputs)));
      if (std::ranges::any_of(pairs,
                              [&](const Pair &pair) { return pair.input.name == input.name; }))
        fail("expected one output for the state ", quote(input.name), ", got ", quote(name),
             " too");
      pairs.push_back({input, *output, in_context(message("state ", quote(input.name)), [&] {
                         return growing_axis(input.type, output->type);
                       })});
    }
    if (pairs.size() == count)
      fail("unknown input ", quote(from), ": expected ", join(names_in(inputs)));
  }
  return pairs;
}

/// Skips the ops that return their operand unchanged.
Tensor plain(Tensor x) {
  auto copies = [&](const Node &node) {
    return (node.is<ops::Identity>() || node.is<ops::Astype>() || node.is<ops::EnsureShape>() ||
            (node.is<ops::Concatenate>() && node.operands().size() == 1)) &&
           node.operands()[0].dtype() == x.dtype();
  };
  for (std::optional<Node> node = producer_of(x); node && copies(*node); node = producer_of(x))
    x = node->operands()[0];
  return x;
}

/// Whether `after` is longer than `before` along `axis` by an amount that does not depend on it,
/// in some branch at least. A sliding window is not.
bool is_appended_to(const Tensor &after, const Tensor &before, int64_t axis) {
  if (std::optional<Node> node = producer_of(after); node && node->is<ops::Cond>()) {
    std::vector<Tensor> results = node->results();
    auto number = std::ranges::find(results, id_of(after), id_of) - results.begin();
    return std::ranges::any_of(node->regions(), [&](const Block &branch) {
      return is_appended_to(plain(branch.results()[number]), before, axis);
    });
  }
  Dim added = after.dim(axis) - before.dim(axis);
  return added != 0 && !contains(symbols_in(added), before.dim(axis).symbol());
}

class Binder {
public:
  Binder(const Graph &graph, std::vector<Pair> pairs, int64_t capacity) : capacity_(capacity) {
    for (Pair &pair : pairs) {
      Tensor input = graph.tensor(pair.input.name);
      State &state = states_.emplace_back(State{std::move(pair), input});
      for (const Node &node : body_of(graph).nodes())
        if (auto output = node.as<ops::Output>(); output && output->name == state.output.name)
          state.given = plain(output->value);
    }
    std::vector<Tensor> caches;
    for (const State &state : states_)
      if (std::optional<Dim> count = key_count(state)) {
        caches.push_back(state.before);
        key_count_ = *count;
      }
    masks_ = attention_masks(graph, caches);
  }

  Replacement add(const Node &node, Translation &to) {
    if (auto input = node.as<ops::Input>()) return add_input(*input, to);
    // Inputs come first. Checking next keeps a short mask from failing in the model's own ops.
    if (!node.is<ops::DefaultInput>() && !depends_on_data(key_count_)) check_masks(to);
    auto output = node.as<ops::Output>();
    bool is_state = false;
    for (State &state : states_) {
      if (output && output->name == state.output.name)
        finish(state, to.tensors.at(id_of(output->value)), to), is_state = true;
      if (output || node.results().empty() || !node.result().is(state.given)) continue;
      if (Tensor next = written_in_place(state, node, to)) return next;
    }
    return is_state ? Replacement(std::vector<Tensor>()) : Replacement();
  }

private:
  struct State : Pair {
    /// In the source graph: the state's input, and the value of its output.
    Tensor before, given = {};
    /// In the target graph: the variable, and its value after this run's update.
    Tensor variable = {}, written = {};
  };

  /// The earlier positions plus the new ones, for a state that keeps them all. Empty for others.
  static std::optional<Dim> key_count(const State &state) {
    if (!state.axis) return std::nullopt;
    int64_t axis = *state.axis;
    auto op = match<ops::ScatterAlongAxis>(state.given);
    auto padded = op ? match<ops::PadEnds>(op->x) : std::nullopt;
    if (op && padded && plain(padded->x).is(state.before))
      return state.before.dim(axis) + op->updates.dim(axis);
    return is_appended_to(state.given, state.before, axis) ? std::optional(state.given.dim(axis))
                                                           : std::nullopt;
  }

  /// Checks each mask's length. The model would otherwise broadcast or slice a mask of the wrong
  /// length, and silently give wrong results.
  void check_masks(const Translation &to) {
    for (const auto &[name, type] : std::exchange(masks_, {})) {
      SourceLocScope source_loc(to.target, {"input", name});
      Shape lengths = to.resized({type.shape.back(), key_count_});
      add_check(to.target, {Relation::equal, lengths[0], lengths[1],
                            "the attention mask's length ({}) must be the state's length plus the "
                            "new positions ({})"});
    }
  }

  Replacement add_input(const ops::Input &op, Translation &to) {
    auto state =
        std::ranges::find(states_, op.name, [](const State &entry) { return entry.input.name; });
    if (state == states_.end()) return add_plain_input(op, to);
    Shape shape = state->input.type.shape;
    if (state->axis) {
      to.sizes[shape[*state->axis].symbol()] = length(to.target);
      shape[*state->axis] = capacity_;
    }
    Array zeros = read_only_zeros(state->input.type.dtype, evaluate(shape, {}));
    std::string role(state->axis ? "" : state_role);
    name_tensor(op.name, state->variable = variable(to.target, op.name, zeros, role));
    return state->axis ? in_use(*state, state->variable, length_) : identity(state->variable);
  }

  /// An input whose size is a state's length keeps its own symbol for that size.
  Tensor add_plain_input(const ops::Input &op, const Translation &to) {
    Tensor x = input(to.target, op.name, op.type, op.function);
    for (const Dim &size : x.type().shape)
      if (std::ranges::any_of(states_, [&](const State &state) {
            return state.axis && state.input.type.shape[*state.axis] == size;
          }))
        add_check(to.target,
                  {Relation::equal, size, length(to.target),
                   message("input ", quote(op.name), " ({}) must be as long as the state ({})")});
    return x;
  }

  const Dim &length(const Graph &graph) {
    if (length_variable_) return length_;
    SourceLocScope source_loc(graph, {"variable", std::string(state_length)});
    length_variable_ = variable(graph, std::string(state_length), Array::scalar<int64_t>(0), "");
    length_ = bind_sizes(reshape(length_variable_, {1}))[0];
    expect_room(graph, length_);
    return length_;
  }

  void expect_room(const Graph &graph, const Dim &count) const {
    add_check(graph, {Relation::at_most, count, capacity_,
                      "the state's length ({}) must be within its capacity ({})"});
  }

  Tensor in_use(const State &state, const Tensor &whole, const Dim &count) const {
    Shape none(whole.rank(), 0), after = none;
    after[state.axis.value()] = capacity_ - count;
    return crop(whole, none, after);
  }

  static Tensor with_part(const Tensor &whole, const Tensor &part, const Shape &starts) {
    Shape ends = starts;
    for (int64_t axis = 0; axis < whole.rank(); ++axis) ends[axis] = starts[axis] + part.dim(axis);
    return slice_update(whole, part, starts, ends);
  }

  /// Writes `part` into `whole` along the growing axis, from `start` on.
  Tensor with_positions(const State &state, const Tensor &whole, const Tensor &part,
                        const Dim &start) const {
    int64_t axis = state.axis.value();
    Shape starts(whole.rank(), 0), shape = whole.shape();
    starts[axis] = start;
    shape[axis] = part.dim(axis);
    expect_room(graph_of(whole), start + part.dim(axis));
    return with_part(whole, conform_to(part, shape), starts);
  }

  Tensor written_in_place(State &state, const Node &node, const Translation &to) {
    OpArgs args = to.args_of(node);
    if (auto op = node.as<ops::Concatenate>();
        op && op->arrays.size() > 1 && plain(op->arrays[0]).is(state.before) &&
        state.axis == normalize_axis(op->axis, state.before.rank())) {
      Dim end = length_;
      state.written = state.variable;
      for (const Tensor &part : args.operands[0] | std::views::drop(1)) {
        state.written = with_positions(state, state.written, part, end);
        end = end + part.dim(op->axis);
      }
      return in_use(state, state.written, end);
    }
    auto op = node.as<ops::ScatterAlongAxis>();
    Tensor starts = op ? starts_of_runs(state, *op) : Tensor();
    if (!starts) return {};
    auto fresh = ops::ScatterAlongAxis::read(args);
    state.written = with_runs(state, fresh, to.tensors.at(id_of(starts)));
    return state.axis ? in_use(state, state.written, fresh.x.dim(op->axis)) : state.written;
  }

  /// If a scatter into the state (possibly padded at its end) writes one contiguous range of
  /// positions for each sequence, returns the starts of those ranges.
  static Tensor starts_of_runs(const State &state, const ops::ScatterAlongAxis &op) {
    int64_t axis = normalize_axis(op.axis, op.x.rank());
    auto padded = match<ops::PadEnds>(op.x);
    auto sum = match<ops::Add>(op.indices);
    auto counted = sum ? match<ops::Reshape>(sum->x1) : std::nullopt;
    if (!sum || !counted || !match<ops::Iota>(counted->x) || op.reduction != "set" || axis == 0 ||
        state.axis.value_or(axis) != axis || !plain(padded ? padded->x : op.x).is(state.before) ||
        op.updates.rank() != op.x.rank() || sum->x1.rank() != op.x.rank() ||
        sum->x2.rank() != op.x.rank() || sum->x1.dim(axis) != counted->x.dim(0) ||
        op.updates.dim(axis) != counted->x.dim(0) ||
        element_count(sum->x2.shape()) != sum->x2.dim(0) ||
        !provably_at_most(state.before.dim(0), max_separate_writes))
      return {};
    // Trailing zeros are positions that a run has yet to write, or does not read.
    bool only_grows =
        !padded || (padded->before == Shape(op.x.rank(), 0) && padded->mode == "constant");
    return only_grows ? sum->x2 : Tensor();
  }

  Tensor with_runs(const State &state, const ops::ScatterAlongAxis &op, const Tensor &given) {
    Tensor whole = state.variable;
    Graph graph = graph_of(whole);
    int64_t axis = normalize_axis(op.axis, whole.rank());
    Shape shape = whole.shape(), starts(whole.rank(), 0);
    shape[axis] = op.updates.dim(axis);
    if (state.axis)
      expect_room(graph, op.x.dim(axis));
    else
      add_check(graph, {Relation::equal, op.x.dim(axis), whole.dim(axis),
                        "the state ({}) must keep its size ({})"});
    Tensor updates = conform_to(op.updates, shape);
    for (const Dim &start : bind_sizes(broadcast_to(reshape(given, {given.dim(0)}), {shape[0]}))) {
      add_check(graph, {Relation::at_most, start + shape[axis], op.x.dim(axis),
                        "the new positions ({}) must end within the state ({})"});
      starts[axis] = start;
      whole = with_part(whole, slice(updates, {starts[0]}, {starts[0] + 1}), starts);
      starts[0] = starts[0] + 1;
    }
    return whole;
  }

  void finish(State &state, const Tensor &value, const Translation &to) {
    if (!state.written)
      state.written = state.axis ? with_positions(state, state.variable, value, 0) : value;
    assign(state.variable, state.written, "");
    if (state.axis && next_length_)
      add_check(to.target, {Relation::equal, value.dim(*state.axis), *next_length_,
                            "the states that grow must have one length, got {} and {}"});
    else if (state.axis)
      next_length_ = value.dim(*state.axis);
    if (++finished_ < states_.size() || !next_length_) return;
    check_masks(to);
    assign(length_variable_, reshape(sizes(to.target, {*next_length_}), {}), "");
  }

  int64_t capacity_;
  std::vector<State> states_;
  size_t finished_ = 0;
  Tensor length_variable_;
  Dim length_;
  std::optional<Dim> next_length_;
  /// In the source graph: the attention masks that are yet to be checked, and their right length.
  std::vector<Port> masks_;
  Dim key_count_;
};

} // namespace

Graph bind_state(const Graph &graph, const std::map<std::string, std::string> &outputs,
                 const StateOptions &options) {
  if (options.capacity < 1) fail("the capacity must be 1 or more, got ", options.capacity);
  if (graph.functions().size() > 1)
    fail("expected a graph of one function to bind a state in, got ", graph.functions());
  Graph given = pinned_copy(graph, {.dims = options.dims}, "");
  std::vector<Pair> pairs = find_pairs(given, outputs);
  ExportOptions ones;
  for (const Pair &pair : pairs)
    for (int64_t axis = 0; axis < std::ssize(pair.input.type.shape); ++axis)
      if (const Dim &size = pair.input.type.shape[axis]; !size.is_constant() && pair.axis != axis)
        ones.dims[size.symbol()] = 1;
  Graph pinned = pinned_copy(given, ones, "");
  Binder binder(pinned, find_pairs(pinned, outputs), options.capacity);
  Graph bound = rebuild(body_of(pinned),
                        {.names = names_of(pinned),
                         .intercept = [&](const Node &node, Translation &to, const AddBlock &) {
                           return binder.add(node, to);
                         }});
  copy_details(pinned, bound);
  return bound;
}

} // namespace sartor
