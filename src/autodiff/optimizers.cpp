// The updates are ordinary assignments, with the same arithmetic as PyTorch's optimisers.
#include "autodiff/optimizers.h"

#include "graph/gradients.h"
#include "sartor/training.h"
#include "support/dtype/element.h"
#include "support/platform/memory.h"

namespace sartor {
namespace {

using Tensors = std::vector<Tensor>;

constexpr std::string_view residual_kind = "residual";

void expect_share(std::string_view name, double value) {
  if (!(value >= 0 && value < 1)) fail(name, " must be from 0 to below 1, got ", value);
}

void expect_amount(std::string_view name, double value) {
  if (!(value >= 0) || std::isinf(value)) fail(name, " must be finite, and 0 or more, got ", value);
}

/// A variable and its gradient, in the type that updates are computed in.
struct Trained {
  std::string name;
  Tensor variable, value, gradient;
};

/// The code that all optimisers share. It validates all arguments before it assigns anything.
class Optimizer {
public:
  Optimizer(std::string_view name, Graph &function, const Tensors &variables,
            const Tensors &gradients, const Operand &learning_rate)
      : name_(name), function_(function) {
    if (variables.empty() || variables.size() != gradients.size())
      fail("expected one variable or more, and a gradient for each, got ", variables.size(),
           " and ", gradients.size());
    for (size_t i = 0; i < variables.size(); ++i) add(variables[i], gradients[i]);
    Tensor given = as_tensor(learning_rate);
    if (!is_float(given.dtype()) || given.rank() != 0)
      fail("learning_rate must be a number or a scalar of floats, got ", given.type());
    expect_amount("learning_rate", float_scalar(given).value_or(0));
    rate = astype(given, DType::float64);
    for (Trained &entry : trained)
      if (is_half_float(entry.variable.dtype()))
        entry.value = entry.value + residual_of(entry.name, entry.value);
  }

  /// A half float cannot hold a small update, so what the rounding loses is kept for the next step.
  /// The variable and that residual add up to a float32 master weight.
  void update(const std::string &owner, const Tensor &variable, const Tensor &next) {
    Tensor rounded = astype(next, variable.dtype());
    function_.assign(variable, rounded);
    if (!is_half_float(variable.dtype())) return;
    Tensor lost = next - astype(rounded, next.dtype());
    // An infinite weight gives a NaN residual, which would corrupt any value assigned later.
    function_.assign(residual_of(owner, next), where(isfinite(lost), lost, 0));
  }

  /// A zero-initialised state variable, shared with optimisers of this kind in other functions.
  Tensor state(std::string_view kind, const std::string &owner, const TensorType &type) {
    std::string name = message(name_, ".", kind, ".", owner);
    for (const Port &port : function_.variables())
      if (port.name == name && port.type == type) return function_.tensor(name);
    // Zero pages take no memory until they are written, and this array is never written.
    Ints shape = evaluate(type.shape, {});
    auto pages = allocate_pages(element_count(shape) * dtype_size(type.dtype));
    Tensor zeros =
        variable(function_, name, Array::view(type.dtype, shape, pages.get(), pages), "");
    name_tensor(name, zeros);
    return zeros;
  }

  std::vector<Trained> trained;
  /// A float64 scalar.
  Tensor rate;

private:
  Tensor residual_of(const std::string &owner, const Tensor &value) {
    return state(residual_kind, owner, value.type());
  }

  Tensor as_tensor(const Operand &operand) const {
    if (const auto *tensor = std::get_if<Tensor>(&operand.value)) return *tensor;
    if (const auto *array = std::get_if<Array>(&operand.value)) return function_.constant(*array);
    const auto *whole = std::get_if<Dim>(&operand.value);
    return function_.constant(Array::scalar(whole ? static_cast<double>(whole->value())
                                                  : std::get<double>(operand.value)));
  }

  void add(const Tensor &given, const Tensor &gradient) {
    // If `given` is a constant that has since become a variable, building an op on it finds that
    // variable.
    Tensor variable = match<ops::Identity>(identity(given)).value().x;
    auto op = match<ops::Variable>(variable);
    if (!op || !is_float(variable.dtype()) || is_storage(variable.dtype()))
      fail("expected a variable of floats, got ", op ? "one of " : "another ", variable.type());
    if (std::ranges::find(trained, op->name, &Trained::name) != trained.end())
      fail("expected each variable once, got ", quote(op->name), " again");
    if (gradient.type().is_ranked() && gradient.type() != variable.type())
      fail("the gradient of ", quote(op->name), " must be ", variable.type(), ", got ",
           gradient.type());
    DType dtype = computed_type(variable.dtype());
    Tensor value = astype(variable, dtype);
    trained.push_back({op->name, variable, value, reshape(astype(gradient, dtype), value.shape())});
  }

  std::string_view name_;
  Graph &function_;
};

/// Flushes tiny values to zero. State whose gradients stay 0 would otherwise decay to subnormals
/// and stay there, and many CPUs are slow on subnormals.
Tensor flushed(const Tensor &state) {
  return state.dtype() == DType::float32 ? where(less(abs(state), 0x1p-120), 0, state) : state;
}

/// Gives errors and new ops the caller's source location, unless the Python package has set one.
void as_caller(std::string_view name, Graph &function, const Operand &argument,
               const std::function<void()> &build) {
  if (SourceLocScope::is_open(function)) return build();
  SourceLoc source_loc = SourceLoc::of_call(describe_site(argument.site), name);
  SourceLocScope scope(function, source_loc);
  in_context(source_loc, build);
}

void add_adam(std::string_view name, Graph &function, const Tensors &variables,
              const Tensors &gradients, const Operand &learning_rate, const AdamOptions &options,
              double decoupled_decay) {
  expect_share("beta1", options.beta1);
  expect_share("beta2", options.beta2);
  expect_amount("epsilon", options.epsilon);
  expect_amount("weight_decay", options.weight_decay + decoupled_decay);
  Optimizer optimizer(name, function, variables, gradients, learning_rate);
  Tensor steps = optimizer.state("steps", optimizer.trained[0].name, {DType::int64, {}});
  function.assign(steps, steps + 1);
  Tensor count = astype(steps, DType::float64);
  Tensor step_size = optimizer.rate / (1 - power(options.beta1, count));
  Tensor unbiasing = rsqrt(1 - power(options.beta2, count));
  Tensor kept = 1 - optimizer.rate * decoupled_decay;
  for (const auto &[owner, variable, value, given] : optimizer.trained) {
    DType dtype = value.dtype();
    Tensor gradient = options.weight_decay == 0 ? given : given + value * options.weight_decay;
    Tensor mean = optimizer.state("mean", owner, value.type());
    Tensor squares = optimizer.state("square", owner, value.type());
    function.assign(mean, flushed(mean + (gradient - mean) * (1 - options.beta1)));
    Tensor faded = squares * options.beta2;
    Tensor next = faded + gradient * (1 - options.beta2) * gradient;
    function.assign(squares, options.epsilon > 0 ? flushed(next) : next);
    Tensor root = sqrt(squares);
    Tensor direction = mean / (root * astype(unbiasing, dtype) + options.epsilon);
    Tensor change = direction * astype(step_size, dtype);
    Tensor decayed = decoupled_decay == 0 ? value : value * astype(kept, dtype);
    optimizer.update(owner, variable, decayed - change);
  }
}

} // namespace

bool is_optimizer_residual(std::string_view variable) {
  return std::ranges::any_of(std::array{"sgd", "adam", "adamw"}, [&](const char *optimizer) {
    return variable.starts_with(message(optimizer, ".", residual_kind, "."));
  });
}

void sgd(Graph &function, const Tensors &variables, const Tensors &gradients,
         const Operand &learning_rate, const SgdOptions &options) {
  as_caller("sgd", function, learning_rate, [&] {
    expect_share("momentum", options.momentum);
    expect_amount("weight_decay", options.weight_decay);
    if (options.nesterov && options.momentum == 0) fail("nesterov needs a momentum above 0, got 0");
    Optimizer optimizer("sgd", function, variables, gradients, learning_rate);
    for (const auto &[owner, variable, value, given] : optimizer.trained) {
      Tensor direction = options.weight_decay == 0 ? given : given + value * options.weight_decay;
      if (options.momentum != 0) {
        Tensor velocity = optimizer.state("velocity", owner, value.type());
        function.assign(velocity, flushed(velocity * options.momentum + direction));
        direction = options.nesterov ? direction + velocity * options.momentum : velocity;
      }
      Tensor change = direction * astype(optimizer.rate, value.dtype());
      optimizer.update(owner, variable, value - change);
    }
  });
}

void adam(Graph &function, const Tensors &variables, const Tensors &gradients,
          const Operand &learning_rate, const AdamOptions &options) {
  as_caller("adam", function, learning_rate,
            [&] { add_adam("adam", function, variables, gradients, learning_rate, options, 0); });
}

void adamw(Graph &function, const Tensors &variables, const Tensors &gradients,
           const Operand &learning_rate, const AdamwOptions &options) {
  as_caller("adamw", function, learning_rate, [&] {
    add_adam("adamw", function, variables, gradients, learning_rate,
             {options.beta1, options.beta2, options.epsilon, 0}, options.weight_decay);
  });
}

} // namespace sartor
