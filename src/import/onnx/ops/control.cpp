#include "import/onnx/rules.h"

#include "support/dtype/element.h"

namespace sartor::onnx {
namespace {

using Tensors = std::vector<Tensor>;

Tensors inputs_from(Node &n, size_t first) {
  Tensors inputs;
  for (size_t i = first; i < n.input_count(); ++i) inputs.push_back(n.input(i));
  return inputs;
}

/// If a branch is ill-typed after a guessed value, the guess may be the cause. So the branch keeps
/// its ops up to that point, including the check of the guess, and then fails. Its result types
/// come from the other branch.
Tensors branch_results(Node &n, std::string_view name, std::string_view other) {
  auto build = [&](std::string_view which) {
    return n.in_block([&] { return n.subgraph(which, {}); });
  };
  const GuardBuilder &guard_builder = n.known_values().guard_builder();
  int64_t guesses = guard_builder.guess_count();
  try {
    return build(name);
  } catch (const Error &error) {
    if (guard_builder.guess_count() == guesses || n.known(0)) throw;
    failure(n.graph, error.what());
    return build(other);
  }
}

Results branched(Node &n) {
  for (const char *name : {"then_branch", "else_branch"}) n.attribute<const GraphProto *>(name);
  BranchBody when_true = [&] { return branch_results(n, "then_branch", "else_branch"); };
  BranchBody when_false = [&] { return branch_results(n, "else_branch", "then_branch"); };
  Tensor predicate = n.input(0);
  if (predicate.dtype() != DType::boolean)
    fail("the condition must hold bools, got ", predicate.type());
  Tensor flag = reshape(predicate, {});
  auto choose = [&] { return get_element<bool>(n.constant(0), 0); };
  if (n.known(0)) return choose() ? when_true() : when_false();
  return build_cond(flag, when_true, when_false, {"", true, choose});
}

/// The count and the condition are scalars, which some bodies declare as vectors of one.
Tensor as_declared(const Tensor &scalar, const GraphProto &body, size_t index) {
  bool has_shape = index < body.inputs.size() && body.inputs[index].type.shape;
  return has_shape && body.inputs[index].type.shape->size() == 1 ? reshape(scalar, {1}) : scalar;
}

/// The carried values are the iteration count, the condition, and then the model's own.
Results looped(Node &n) {
  const GraphProto &body = *n.attribute<const GraphProto *>("body");
  Tensor limit = n.optional_input(0) ? reshape(n.input(0), {}) : Tensor();
  Tensor start = constant(n.graph, Array::scalar<int64_t>(0));
  Tensor proceeds =
      n.optional_input(1) ? reshape(n.input(1), {}) : constant(n.graph, Array::scalar(true));
  Tensors initial = joined(Tensors{start, proceeds}, inputs_from(n, 2));
  if (body.outputs.size() + 1 < initial.size())
    fail("the body must give ", initial.size() - 1, " outputs or more, got ", body.outputs.size());

  auto condition = [&](const Tensors &values) {
    return limit ? logical_and(values[1], less(values[0], limit)) : values[1];
  };
  auto step = [&](const Tensors &values) {
    Tensors inputs = values;
    for (size_t i : {0, 1}) inputs[i] = as_declared(values[i], body, i);
    Tensors next = n.in_block([&] { return n.subgraph("body", inputs); });
    next.insert(next.begin(), values[0] + 1);
    next[1] = reshape(next[1], {});
    for (size_t i = 2; i < values.size(); ++i)
      if (values[i].type().is_optional() && !next[i].type().is_optional())
        next[i] = make_optional(next[i]);
    return next;
  };
  Tensors results = build_while_loop(condition, step, initial, {.collects = true});
  for (size_t i = initial.size(); i < results.size(); ++i) results[i] = list_stack(results[i], 0);
  for (size_t i = 2; i < initial.size(); ++i) {
    std::optional<Container> declared = body.outputs[i - 1].type.container;
    bool is_plain = declared == Container::tensor || declared == Container::list;
    if (is_plain && results[i].type().is_optional()) results[i] = optional_value(results[i]);
  }
  return sublist(results, 2, std::ssize(results));
}

/// A list attribute with one entry for each scanned value, which are 0 by default.
Ints per_value(Node &n, std::string_view name, size_t count) {
  Ints values = n.has(name) ? n.list(name) : Ints(count, 0);
  expect_length(name, values, static_cast<int64_t>(count));
  return values;
}

/// Takes the scanned inputs off the end of `inputs`, and leaves the states.
Tensors split_scanned(Node &n, Tensors &inputs) {
  auto count = n.attribute<int64_t>("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs))
    fail("num_scan_inputs must be from 1 to ", inputs.size(), ", got ", count);
  Tensors scanned(inputs.end() - count, inputs.end());
  inputs.resize(inputs.size() - count);
  return scanned;
}

Dim shared_length(Node &n, const Tensors &tensors, const Ints &axes) {
  Dim length = tensors[0].dim(axes[0]);
  for (size_t i = 1; i < tensors.size(); ++i)
    n.require({Relation::equal, tensors[i].dim(axes[i]), length,
               "the scanned inputs must have one length, got {} and {}"});
  return length;
}

/// A body is built even where it never runs, and an empty axis has no entry to take.
Tensor entry_of(const Tensor &x, const Tensor &position, int64_t axis) {
  if (x.dim(axis) != 0) return take(x, position, axis);
  Shape shape = x.shape();
  shape.erase(shape.begin() + normalize_axis(axis, x.rank()));
  return broadcast_to(scalar_like(x, 0), shape);
}

/// Runs the body on one entry of each scanned input; `last` is the position of the final entries.
Tensors scan_step(Node &n, Tensors states, const Tensors &scanned, const Ints &axes,
                  const Ints &directions, const Tensor &step, const Operand &last) {
  for (size_t i = 0; i < scanned.size(); ++i)
    states.push_back(entry_of(scanned[i], directions[i] ? maximum(last - step, 0) : step, axes[i]));
  return n.in_block([&] { return n.subgraph("body", states); });
}

Results scanned_along_axes(Node &n) {
  Tensors states = inputs_from(n, 0);
  Tensors scanned = split_scanned(n, states);
  Ints axes = per_value(n, "scan_input_axes", scanned.size());
  Ints directions = per_value(n, "scan_input_directions", scanned.size());
  Dim length = shared_length(n, scanned, axes);
  Tensors results =
      scan_steps(n.graph, length, states, [&](const Tensor &step, const Tensors &now) {
        return scan_step(n, now, scanned, axes, directions, step, length - 1);
      });

  size_t count = results.size() - states.size();
  Ints output_axes = per_value(n, "scan_output_axes", count);
  Ints output_directions = per_value(n, "scan_output_directions", count);
  for (size_t i = 0; i < count; ++i) {
    Tensor &output = results[states.size() + i];
    Ints order = axis_range(1, output.rank());
    order.insert(order.begin() + normalize_axis(output_axes[i], output.rank()), 0);
    output = transpose(output_directions[i] ? flip(output, 0) : output, order);
  }
  return results;
}

/// In opset 8 every value has a batch axis, and a sequence may end early, with zeros after it.
Results scanned_in_batches(Node &n) {
  Tensor lengths = n.optional_input(0);
  Tensors states = inputs_from(n, 1);
  Tensors scanned = split_scanned(n, states);
  Ints directions = per_value(n, "directions", scanned.size());
  Ints leading(scanned.size(), 0);
  Dim steps = shared_length(n, scanned, Ints(scanned.size(), 1));
  auto scan_sample = [&](const Tensor &sample, const Tensors &) {
    auto of_sample = [&](Tensors values) {
      for (Tensor &value : values) value = entry_of(value, sample, 0);
      return values;
    };
    Tensors sequences = of_sample(scanned);
    Tensor length = lengths ? entry_of(lengths, sample, 0) : reshape(sizes(n.graph, {steps}), {});
    return scan_steps(
        n.graph, steps, of_sample(states), [&](const Tensor &step, const Tensors &now) {
          Tensors next = scan_step(n, now, sequences, leading, directions, step, length - 1);
          for (size_t i = 0; lengths && i < next.size(); ++i)
            next[i] =
                where(less(step, length), next[i], i < now.size() ? Operand(now[i]) : Operand(0));
          return next;
        });
  };
  return scan_steps(n.graph, shared_length(n, scanned, leading), {}, scan_sample);
}

} // namespace

std::vector<Rule> control_rules() {
  return {
      {"If", 1, branched},
      {"Loop", 1, looped},
      {"Scan", 8, scanned_in_batches},
      {"Scan", 9, scanned_along_axes},
  };
}

} // namespace sartor::onnx
