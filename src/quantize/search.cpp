#include "quantize/search.h"

#include "quantize/metrics.h"

namespace sartor::quantizer {
namespace {

// The search's loss is the error as a multiple of these values. A model within them is left
// unchanged, so that a model that quantises well keeps a uniform precision. Otherwise the search
// aims at `target_loss`.
constexpr ErrorLimits good_errors{.kl = 0.1, .rms = 0.2};
constexpr double target_loss = 0.5;
// What the search may spend on a model that is within the limits: these shares of its bytes, and of
// its multiplies. See `WideningGoal`.
constexpr double extra_bytes_share = 0.1, reserve_bytes_share = 0.2, float_multiplies_share = 0.5;
// One round of measurements takes about this many multiplies. A large model's layers are measured
// in groups, of which there are at least `min_trials`.
constexpr double measuring_multiplies = 1e12, min_trials = 16;

/// The ways to widen a layer.
enum class Step : uint8_t { float_activations, int8_weights, float_weights };

bool applies_to(Step step, Precision precision) {
  if (step == Step::float_activations) return has_int8_activations(precision);
  if (step == Step::int8_weights) return precision == Precision::int4_weights;
  return precision == Precision::int8_weights || has_int8_activations(precision);
}

Choice widened_by(Step step) {
  return {step == Step::float_weights ? Precision::unquantized : Precision::int8_weights,
          "measured"};
}

double loss_of(const std::vector<OutputError> &errors) {
  constexpr double max_loss = 1e9; // Stands in for infinity, so that losses can be subtracted.
  return std::min(worst_excess(errors, good_errors).ratio, max_loss);
}

/// Layers that are measured and widened together.
struct LayerGroup {
  std::vector<size_t> layers;
  /// What widening them costs, in bytes or multiplies, and the loss that it removes.
  double cost = 0, loss = 0;
};

struct WideningGoal {
  double target_loss;
  /// In the unit of `LayerGroup::cost`.
  double budget;
  /// Adds to the budget for a group whose own loss is over 1.
  double reserve = 0;
  /// Static int8 layers with less loss stay as they are.
  double min_static_loss = 0;
};

struct Candidate {
  PrecisionPlan plan;
  Quantization result;
  double loss = 0;
};

class PlanSearch {
public:
  PlanSearch(const FloatModel &model, const PrecisionPlan &plan, const QuantizeOptions &options,
             const CompileCopy &compile)
      : model_(model), limits_{options.max_kl, options.max_rms}, compile_(compile),
        calibration_(model, plan, options.calibration, compile, progress_),
        rewriter_(model, calibration_.stats(), progress_,
                  {options.block_size.value_or(default_block_size), options.zero_points}),
        best_(evaluate(plan)) {}

  /// Spends a bounded cost on a model whose errors are more than `good_errors`.
  void improve() {
    // Synthetic inputs show whether a model is broken, but not which of two usable models is
    // better.
    if (best_.loss <= 1 || calibration_.is_made_up()) return;
    // A static layer is widened only if it alone misses the target. So a CNN whose error is spread
    // over its layers stays int8 throughout, as an NPU needs it.
    WideningGoal goal{target_loss, float_multiplies_share * calibration_.multiplies().total};
    goal.min_static_loss = target_loss;
    widen_activations(goal);
    goal.budget = extra_bytes_share * best_.result.bytes_after;
    goal.reserve = reserve_bytes_share * best_.result.bytes_after;
    for (Step step : {Step::int8_weights, Step::float_weights})
      if (best_.loss > 1) widen(step, goal);
  }

  /// Spends what it takes to meet the limits, but at most doubles the bytes with float weights.
  void rescue() {
    auto target = [&] { return std::min(best_.loss / excess().ratio / 2, 1.0); };
    if (excess().ratio > 1) widen_activations({target(), HUGE_VAL});
    if (excess().ratio > 1) widen(Step::int8_weights, {target(), HUGE_VAL});
    if (excess().ratio > 1) widen(Step::float_weights, {target(), 1.0 * best_.result.bytes_after});
  }

  Quantization finish() {
    if (Excess worst = excess(); worst.ratio > 1)
      fail("the quantised model is too far off on ",
           calibration_.is_made_up() ? "random" : "the calibration", " inputs: ", worst.description,
           "; keep layers in float with `keep_float` (--keep-float), or raise the limit (--max-kl, "
           "--max-rms)");
    const Multiplies &multiplies = calibration_.multiplies();
    double in_floats = multiplies.total - multiplies.in_integers;
    for (size_t i = 0; i < best_.plan.size(); ++i)
      if (has_int8_activations(best_.plan[i].precision)) in_floats -= multiplies.by_layer[i];
    best_.result.float_multiplies = multiplies.total > 0 ? in_floats / multiplies.total : 0;
    best_.result.kept_wider = wider_layers(model_.layers, best_.plan);
    return best_.result;
  }

private:
  Excess excess() const { return worst_excess(best_.result.errors, limits_); }

  Candidate evaluate(const PrecisionPlan &plan) {
    Quantization result = rewriter_.quantized_copy(plan);
    if (calibration_.runs().empty()) return {plan, result};
    progress_.show("compiling the quantised model");
    result.errors = calibration_.errors_of(compile_(result.graph));
    return {plan, result, loss_of(result.errors)};
  }

  /// One range for a whole tensor fails where a few rows have huge activations, as in most
  /// transformers. So this first tries a scale for each row, and then float activations.
  void widen_activations(const WideningGoal &goal) {
    // New text soon exceeds the calibrated ranges, so a model of tokens always gets per-row scales.
    bool takes_tokens = std::ranges::any_of(model_.layers, &Layer::is_embedding);
    try_dynamic(takes_tokens ? HUGE_VAL : best_.loss / 2);
    // The error of the layers widened here may have hidden what per-row scales gain in the others.
    if (widen(Step::float_activations, goal) && best_.loss > goal.target_loss)
      try_dynamic(best_.loss * 3 / 4);
  }

  /// Gives every static matmul a scale for each row, if the loss is then below `max_loss`.
  void try_dynamic(double max_loss) {
    PrecisionPlan plan = best_.plan;
    bool is_changed = false;
    for (size_t i = 0; i < plan.size(); ++i)
      if (plan[i].precision == Precision::int8_static && supports_dynamic(model_.layers[i])) {
        plan[i] = {Precision::int8_dynamic, "measured"};
        is_changed = true;
      }
    if (!is_changed) return;
    if (Candidate dynamic = evaluate(plan); dynamic.loss < max_loss) best_ = dynamic;
  }

  std::vector<size_t> layers_for(Step step) const {
    std::vector<size_t> layers;
    for (size_t i = 0; i < best_.plan.size(); ++i)
      if (!best_.plan[i].is_pinned && applies_to(step, best_.plan[i].precision))
        layers.push_back(i);
    return layers;
  }

  double cost_of(Step step, size_t index) const {
    double int4_bytes = rewriter_.blocks().bytes_per_weight();
    const Array &weights = model_.layers[index].weights;
    if (step == Step::float_activations) return calibration_.multiplies().by_layer[index];
    return step == Step::int8_weights ? weights.size() * (1 - int4_bytes)
                                      : weights.byte_size() - weights.size();
  }

  /// A group holds neighbouring layers of one shape, which tend to have the same role.
  std::vector<LayerGroup> groups_for(Step step) const {
    std::vector<size_t> layers = layers_for(step);
    auto shape_of = [&](size_t index) { return model_.layers[index].weights.shape(); };
    std::ranges::stable_sort(layers, {}, shape_of);
    double trials = std::max(measuring_multiplies / calibration_.multiplies().total, min_trials);
    auto group_size = static_cast<size_t>(std::ceil(layers.size() / trials));
    std::vector<LayerGroup> groups;
    for (size_t index : layers) {
      if (groups.empty() || groups.back().layers.size() >= group_size ||
          shape_of(groups.back().layers[0]) != shape_of(index))
        groups.emplace_back();
      groups.back().layers.push_back(index);
      groups.back().cost += cost_of(step, index);
    }
    return groups;
  }

  /// Sets each group's loss: the loss of the model with only this group at the lower precision,
  /// measured against the model with no group at the lower precision.
  void measure(Step step, std::vector<LayerGroup> &groups) {
    PrecisionPlan wide = best_.plan;
    for (size_t index : layers_for(step)) wide[index] = widened_by(step);
    Graph graph = rewriter_.switchable_copy(wide, best_.plan);
    progress_.show("compiling the model to measure its layers");
    Program program = compile_(graph);
    double affordable = measuring_multiplies / calibration_.multiplies().total / groups.size();
    auto runs = static_cast<size_t>(std::clamp<double>(affordable, 1, calibration_.runs().size()));
    std::vector<ErrorTally> tallies(groups.size(), ErrorTally(model_.outputs));
    for (size_t run = 0; run < runs; ++run) {
      auto run_with = [&](const Program &copy, const std::vector<size_t> &narrow) {
        Array switches = Array::zeros(DType::boolean, {std::ssize(wide)});
        for (size_t index : narrow) switches.values<bool>()[index] = true;
        NamedValues inputs = calibration_.runs()[run];
        inputs.emplace_back(switches_input, switches);
        return copy.run_values(inputs);
      };
      Program before = program.clone(); // Every trial starts from this run's variables.
      NamedValues expected = run_with(program, {});
      for (size_t i = 0; i < groups.size(); ++i) {
        progress_.show("measuring layers", run * groups.size() + i, runs * groups.size());
        tallies[i].add(expected, run_with(before.clone(), groups[i].layers));
      }
    }
    for (size_t i = 0; i < groups.size(); ++i) groups[i].loss = loss_of(tallies[i].errors());
  }

  /// Widens groups in order of loss per cost, until the predicted loss is the target or the budget
  /// is spent. Keeps the result if it measures better, and says whether it did.
  bool widen(Step step, WideningGoal goal) {
    std::vector<LayerGroup> groups = groups_for(step);
    auto may_fit = [&](const LayerGroup &group) {
      return group.cost <= goal.budget + goal.reserve;
    };
    if (best_.loss <= goal.target_loss || std::ranges::none_of(groups, may_fit)) return false;
    measure(step, groups);
    std::ranges::stable_sort(groups, std::greater(),
                             [](const LayerGroup &group) { return group.loss / (group.cost + 1); });
    double remaining = 0;
    for (const LayerGroup &group : groups) remaining += group.loss;
    // If other noise makes the target unreachable, this step only removes most of its own layers'
    // noise.
    double other_noise = std::max(best_.loss - remaining, 0.0);
    double allowed = std::max(goal.target_loss - other_noise, goal.target_loss / 2);
    PrecisionPlan plan = best_.plan;
    bool is_changed = false;
    for (const LayerGroup &group : groups) {
      if (remaining <= allowed) break;
      bool is_static = best_.plan[group.layers[0]].precision == Precision::int8_static;
      bool fits = group.loss > 1 ? may_fit(group) : group.cost <= goal.budget;
      if (!fits || (is_static && group.loss < goal.min_static_loss)) continue;
      for (size_t index : group.layers) plan[index] = widened_by(step);
      goal.budget -= group.cost;
      remaining -= group.loss;
      is_changed = true;
    }
    if (!is_changed) return false;
    Candidate wider = evaluate(plan);
    if (wider.loss >= best_.loss) return false;
    best_ = wider;
    return true;
  }

  const FloatModel &model_;
  ErrorLimits limits_;
  const CompileCopy &compile_;
  ProgressLine progress_;
  Calibration calibration_;
  Rewriter rewriter_;
  Candidate best_;
};

} // namespace

Quantization quantize_within_limits(const FloatModel &model, const PrecisionPlan &plan,
                                    const QuantizeOptions &options, const CompileCopy &compile) {
  PlanSearch search(model, plan, options, compile);
  if (options.widen) {
    search.improve();
    search.rescue();
  }
  return search.finish();
}

} // namespace sartor::quantizer
