#include "quantize/calibration.h"

#include "graph/rebuild.h"
#include "graph/rules.h"
#include "quantize/metrics.h"
#include "quantize/sample_inputs.h"
#include "runtime/exec/inputs.h"
#include "support/dtype/element.h"

namespace sartor::quantizer {
namespace {

constexpr int64_t max_reference_bytes = int64_t{1} << 29;
// Synthetic runs stop at either limit. A small model needs several runs for stable statistics.
constexpr size_t max_made_up_runs = 32;
constexpr double max_made_up_multiplies = 3e10;

NamedValues run_numbered(const Program &program, const NamedValues &inputs, size_t run) {
  return in_context(message("calibration run ", run + 1),
                    [&] { return program.run_values(inputs); });
}

} // namespace

Calibration::Calibration(const FloatModel &model, const PrecisionPlan &plan,
                         std::vector<NamedValues> given, const CompileCopy &compile,
                         const ProgressLine &progress)
    : model_(model), progress_(progress), runs_(std::move(given)), is_made_up_(runs_.empty()) {
  progress_.show("compiling the float model");
  program_ = compile(probed_copy(plan));
  if (is_made_up_) {
    make_up_runs();
  } else {
    // A clone has variables of its own, so each pass over the runs starts from the same state.
    Program program = program_->clone();
    for (size_t run = 0; run < runs_.size(); ++run) {
      progress_.show("calibration run", run, runs_.size());
      record(run, run_numbered(program, runs_[run], run));
    }
  }
  if (!multiplies_) count_multiplies();
  normalize_importance();
  if (references_.size() == runs_.size()) program_.reset();
}

Graph Calibration::probed_copy(const PrecisionPlan &plan) {
  ranged_ = integer_ops_of(model_, plan).rounded_tensors();
  std::vector<Tensor> probed = ranged_;
  // A layer of another function would need inputs that the main one does not take.
  for (size_t i = 0; i < plan.size() && model_.graph.functions().size() == 1; ++i) {
    const Layer &layer = model_.layers[i];
    bool is_searched = layer.is_matmul() || plan[i].precision == Precision::int4_weights;
    if (!is_searched || layer.is_nested || !layer.input_k_axis) continue;
    weighed_.push_back(i);
    probed.push_back(layer.input());
  }
  TensorNames names;
  auto name_of = [](size_t i) { return message("probe ", i); };
  for (size_t i = 0; i < probed.size(); ++i) names[id_of(probed[i])].push_back(name_of(i));
  Graph copy = rebuild(body_of(model_.graph), {.names = names});
  for (size_t i = 0; i < probed.size(); ++i) {
    Tensor x = copy.tensor(name_of(i));
    std::string name = name_of(i) + " of the run";
    if (i < ranged_.size()) {
      copy.output(name, stack({minimum(min(x), 0), maximum(max(x), 0)}));
      continue;
    }
    Ints others = axis_range(0, x.rank());
    const Layer &layer = model_.layers[weighed_[i - ranged_.size()]];
    std::erase(others, normalize_axis(*layer.input_k_axis, x.rank()));
    Tensor squares = square(astype(x, DType::float32));
    copy.output(name, others.empty() ? squares : sum(squares, others));
  }
  return copy;
}

void Calibration::make_up_runs() {
  SampleInputs samples(model_);
  for (const Bindings &sizes : samples.candidate_sizes()) {
    Program program = program_->clone();
    try {
      do {
        progress_.show("running on random inputs");
        NamedValues inputs = samples.next(sizes);
        record(runs_.size(), program.run_values(inputs));
        runs_.push_back(std::move(inputs));
        if (!multiplies_) count_multiplies();
      } while (runs_.size() < max_made_up_runs &&
               multiplies_->total * runs_.size() < max_made_up_multiplies);
    } catch (const Error &) {
      if (runs_.empty()) continue; // The model refuses these sizes.
    }
    return;
  }
}

void Calibration::count_multiplies() {
  Bindings sizes;
  for (const Port &port : model_.graph.inputs())
    if (const PortValue *value = runs_.empty() ? nullptr : find_value(runs_[0], port.name))
      if (const auto *array = std::get_if<Array>(value))
        for (size_t axis = 0; axis < std::min(port.type.shape.size(), array->shape().size());
             ++axis)
          sizes.try_emplace(port.type.shape[axis].symbol(), array->shape()[axis]);
  multiplies_.emplace(model_, sizes);
}

void Calibration::record(size_t run, NamedValues outputs) {
  size_t own = outputs.size() - ranged_.size() - weighed_.size(), next = own;
  auto next_probe = [&] { return get_elements<float>(std::get<Array>(outputs[next++].second)); };
  for (const Tensor &x : ranged_) {
    std::vector<float> ends = next_probe();
    if (!std::isfinite(ends[1] - ends[0]))
      fail(producer_of(x).value().source_loc(), ": expected finite values in calibration run ",
           run + 1, ", got ", ends[0], " to ", ends[1]);
    Range &range = stats_.ranges[id_of(x)];
    range = {std::min(range.lowest, ends[0]), std::max(range.highest, ends[1])};
  }
  for (size_t layer : weighed_) {
    std::vector<float> squares = next_probe(), &totals = stats_.importance[layer];
    totals.resize(squares.size());
    std::ranges::transform(totals, squares, totals.begin(), std::plus());
  }
  outputs.resize(own);
  for (const auto &[name, value] : outputs)
    if (const auto *array = std::get_if<Array>(&value)) reference_bytes_ += array->byte_size();
  if (reference_bytes_ <= max_reference_bytes)
    references_.push_back(std::move(outputs));
  else
    references_.clear();
}

/// Scales each layer's sums by their median and adds a floor, so that a channel that was quiet in
/// these few runs still counts.
void Calibration::normalize_importance() {
  constexpr float floor = 0.25F, ceiling = 1e6F;
  for (auto &[layer, sums] : stats_.importance) {
    std::vector<float> sorted = sums;
    std::erase_if(sorted, [](float sum) { return !std::isnormal(sum); });
    auto middle = sorted.begin() + std::ssize(sorted) / 2;
    std::ranges::nth_element(sorted, middle);
    float median = sorted.empty() ? 1 : *middle;
    for (float &sum : sums) sum = std::isnan(sum) ? 1 : std::min(sum / median + floor, ceiling);
  }
}

std::vector<OutputError> Calibration::errors_of(const Program &quantized) const {
  ErrorTally tally(model_.outputs);
  std::optional<Program> original = program_ ? std::optional(program_->clone()) : std::nullopt;
  for (size_t run = 0; run < runs_.size(); ++run) {
    progress_.show("comparing run", run, runs_.size());
    NamedValues actual = run_numbered(quantized, runs_[run], run);
    tally.add(original ? run_numbered(*original, runs_[run], run) : references_[run], actual);
  }
  return tally.errors();
}

} // namespace sartor::quantizer
