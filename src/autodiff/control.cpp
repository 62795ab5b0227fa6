// Gradients through branches and loops. The backward pass recomputes their forward values, and dead
// code elimination removes the ones it does not use. A loop therefore stores only its carried
// values for each iteration.
#include "autodiff/backward.h"

#include "graph/control_flow.h"
#include "graph/rebuild.h"
#include "sartor/sizes.h"

namespace sartor {
namespace {

Tensors run_body(const Node &loop, const Block &region, const Tensors &carried) {
  return mapped(inline_region(loop, region, carried), region.results());
}

/// Whether a loop-carried list is only appended to, so that no iteration reads it.
bool only_collects(const Tensor &argument, const Tensor &next) {
  auto push = match<ops::ListPush>(next);
  return push && push->tensors.is(argument) && has_one_use(argument) && has_one_use(next);
}

} // namespace

void Backward::through_branch(const Node &node, const Tensors &seeds) {
  auto op = ops::Cond::read(node.args());
  Tensors captured = captured_by(node);
  Tensors sources = active_among(captured);
  auto backward_of = [&](const Block &branch) {
    return [&, branch] {
      Backward inner(substitutes_, sources, captured);
      inner.run(run_body(node, branch, {}), seeds);
      return inner.gradients_of(sources);
    };
  };
  Tensors gradients =
      build_cond(op.predicate, backward_of(op.when_true), backward_of(op.when_false), {});
  for (size_t i = 0; i < sources.size(); ++i) add(sources[i], gradients[i]);
}

/// The backward loop carries the gradients of the active loop-carried values, followed by the
/// accumulated gradients of the tensors that the body captures.
class Backward::Loop {
public:
  Loop(Backward &outer, const Node &node)
      : outer_(outer), node_(node), op_(ops::WhileLoop::read(node.args())),
        arguments_(op_.body.arguments()), captured_(captured_by(node)) {
    for (size_t i = 0; i < arguments_.size(); ++i)
      if (outer.is_active(arguments_[i]) && (outer.found(node.results()[i]) || !collects(i)))
        places_.push_back(i);
    find_entries();
  }

  void run() {
    Tensors start;
    for (size_t place : places_) start.push_back(outer_.gradients_of({node_.results()[place]})[0]);
    for (const Tensor &x : totalled_) start.push_back(zeros_like(x));
    record();
    auto step = [&](const Tensor &turn, const Tensors &carried) {
      return step_back(steps_ - 1 - turn, carried);
    };
    Tensors results = build_for_loop(node_.graph(), 0, steps_, step, start, {.collects = true});
    auto next = results.begin();
    for (size_t place : places_) outer_.add(op_.initial[place], *next++);
    for (const Tensor &x : totalled_) outer_.add(x, *next++);
    if (entries_.empty()) return;
    Dim count = bind_sizes(steps_)[0];
    for (const Node &entry : entries_) {
      auto op = ops::Take::read(entry.args());
      int64_t axis = normalize_axis(op.axis, op.x.rank());
      Shape shape = op.x.shape();
      shape[axis] = count;
      Tensor indices = join_list(*next++, 0, true, {count});
      Tensor parts = join_list(*next++, axis, true, shape);
      outer_.add(op.x, scatter(zeros_like(op.x), indices, parts, axis, "add"));
    }
  }

private:
  bool collects(size_t place) const {
    return only_collects(arguments_[place], op_.body.results()[place]);
  }

  /// Finds where an iteration reads one entry of a sequence, to avoid accumulating a gradient of
  /// the whole sequence's size in every iteration.
  void find_entries() {
    std::unordered_set<const void *> used_whole;
    for (const Tensor &result : op_.body.results()) used_whole.insert(id_of(result));
    for (const Node &inner : op_.body.nodes()) {
      auto op = inner.as<ops::Take>();
      if (op && op->indices.rank() == 0 && outer_.is_active(op->x) &&
          std::ranges::find(captured_, id_of(op->x), id_of) != captured_.end())
        entries_.push_back(inner);
      else
        for (const Tensor &x : joined(inner.operands(), captured_by(inner)))
          used_whole.insert(id_of(x));
    }
    totalled_ = outer_.active_among(captured_);
    std::erase_if(totalled_, [&](const Tensor &x) { return !used_whole.contains(id_of(x)); });
  }

  /// Rebuilds the forward loop so that it counts its iterations and records the carried values of
  /// each.
  void record() {
    int64_t carried = std::ssize(arguments_);
    auto condition = [&](const Tensors &values) {
      return run_body(node_, op_.condition, sublist(values, 0, carried))[0];
    };
    auto body = [&](const Tensors &values) {
      Tensors given = sublist(values, 0, carried);
      Tensors next = run_body(node_, op_.body, given);
      next.push_back(values.back() + 1);
      std::erase_if(given, [](const Tensor &x) { return !x.type().is_tensor(); });
      return joined(next, given);
    };
    Tensors results = build_before(node_, [&] {
      Tensor none = constant(node_.graph(), Array::scalar<int64_t>(0));
      return build_while_loop(condition, body, joined(op_.initial, Tensors{none}),
                              {.collects = true});
    });
    last_ = sublist(results, 0, carried);
    steps_ = results[carried];
    records_ = sublist(results, carried + 1, std::ssize(results));
    // If later ops use the original loop's symbols, that loop stays and runs beside the recording
    // one.
    if (op_.symbols.empty() && types_of(last_) == types_of(node_.results()))
      outer_.substitutes_.emplace_back(node_, last_);
  }

  /// The carried values at the start of iteration `step`.
  Tensors carried_at(const Tensor &step) const {
    Tensors values = last_, repeated;
    auto record = records_.begin();
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].type().is_tensor()) {
        values[i] = list_get(*record++, step);
      } else if (!collects(i)) {
        // Lists cannot be nested, so a carried list is not recorded: the earlier iterations run
        // again.
        auto body = [&](const Tensor &, const Tensors &carried) {
          return run_body(node_, op_.body, carried);
        };
        if (repeated.empty())
          repeated = build_for_loop(node_.graph(), 0, step, body, op_.initial, {});
        values[i] = repeated[i];
      }
    }
    return values;
  }

  /// Returns the next carried values, followed by the index and the gradient of each sequence
  /// entry.
  Tensors step_back(const Tensor &step, const Tensors &carried) const {
    Tensors given = carried_at(step);
    TensorMap again = inline_region(node_, op_.body, given);
    Tensors next = mapped(again, op_.body.results());
    Tensors sources, results, picked;
    for (size_t place : places_) {
      sources.push_back(given[place]);
      results.push_back(next[place]);
    }
    for (const Node &entry : entries_) picked.push_back(again.at(id_of(entry.result())));
    Backward inner(outer_.substitutes_, joined(sources, totalled_, picked),
                   joined(given, captured_, picked));
    inner.run(results, carried);
    Tensors earlier = inner.gradients_of(sources);
    for (const Tensor &x : totalled_) {
      const Tensor &total = carried[earlier.size()];
      earlier.push_back(inner.found(x) ? add_gradients(total, inner.found(x)) : total);
    }
    for (const Tensor &entry : picked) {
      earlier.push_back(match<ops::Take>(entry).value().indices);
      earlier.push_back(inner.gradients_of({entry})[0]);
    }
    return earlier;
  }

  Backward &outer_;
  Node node_;
  ops::WhileLoop op_;
  Tensors arguments_, captured_;
  /// The indices of the carried values that get a gradient.
  std::vector<size_t> places_;
  std::vector<Node> entries_;
  Tensors totalled_;
  /// The results of the recording forward loop.
  Tensors last_, records_;
  Tensor steps_;
};

void Backward::through_loop(const Node &node) { Loop(*this, node).run(); }

} // namespace sartor
