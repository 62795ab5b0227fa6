#include "import/coreml/rules.h"

namespace sartor::coreml {
namespace {

using Reduction = Tensor (*)(const Operand &, const Axes &, bool);

Tensor l1_norm(const Operand &x, const Axes &axes, bool keeps) { return sum(abs(x), axes, keeps); }
Tensor l2_norm(const Operand &x, const Axes &axes, bool keeps) {
  return vector_norm(x, axes, keeps);
}
Tensor log_sum(const Operand &x, const Axes &axes, bool keeps) { return log(sum(x, axes, keeps)); }
Tensor sum_square(const Operand &x, const Axes &axes, bool keeps) {
  return sum(square(x), axes, keeps);
}

Axes axes_of(Call &n) { return n.has("axes") ? Axes(n.integers("axes")) : Axes(); }

template <Reduction op>
Results reduced(Call &n) {
  return op(n.input(), axes_of(n), n.flag("keep_dims"));
}

/// The result of integers is rounded towards zero.
template <Reduction op>
Results in_floats(Call &n) {
  Tensor x = n.input();
  if (is_float(x.dtype())) return reduced<op>(n);
  return astype(op(astype(x, DType::float64), axes_of(n), n.flag("keep_dims")), x.dtype());
}

template <Reduction op>
Results position(Call &n) {
  n.ignore("output_dtype"); // The result's type says the same.
  return op(n.input(), n.integer("axis", -1), n.flag("keep_dims"));
}

} // namespace

std::vector<Rule> reduce_rules() {
  return {
      {"cumsum", 15,
       [](Call &n) -> Results {
         return cumsum(n.input(), n.integer("axis", 0), n.flag("exclusive"), n.flag("reverse"));
       }},
      {"reduce_argmax", 15, position<argmax>},
      {"reduce_argmin", 15, position<argmin>},
      {"reduce_l1_norm", 15, reduced<l1_norm>},
      {"reduce_l2_norm", 15, in_floats<l2_norm>},
      {"reduce_log_sum", 15, in_floats<log_sum>},
      {"reduce_log_sum_exp", 15, in_floats<logsumexp>},
      {"reduce_max", 15, reduced<max>},
      {"reduce_mean", 15, in_floats<mean>},
      {"reduce_min", 15, reduced<min>},
      {"reduce_prod", 15, reduced<prod>},
      {"reduce_sum", 15, reduced<sum>},
      {"reduce_sum_square", 15, reduced<sum_square>},
  };
}

} // namespace sartor::coreml
