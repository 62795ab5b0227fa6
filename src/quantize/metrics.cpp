#include "quantize/metrics.h"

#include "runtime/exec/inputs.h"
#include "support/dtype/element.h"
#include "support/message.h"

namespace sartor::quantizer {
namespace {

using Row = std::span<const float>;

// With fewer classes, the row mean holds much of the signal of an output that is no classifier's.
constexpr int64_t min_centered_classes = 16;
// Rows that spread more than this are a regression's results: their softmax would be one-hot.
constexpr double max_logit_deviation = 16;

double error_share(double part, double whole) {
  return part == 0 ? 0 : std::isnan(part) ? HUGE_VAL : part / whole;
}

/// A float32 array as it is, or else a converted copy. A complex number counts as two.
Array as_float32(const Array &array) {
  if (is_complex(array.dtype()))
    return Array::view(DType::float32, {array.size(), 2}, array.bytes());
  return array.dtype() == DType::float32 ? array : converted(array, DType::float32);
}

double kl_of_logits(Row expected, Row actual, float expected_max, float actual_max) {
  constexpr float negligible = -25;
  double expected_total = 0, actual_total = 0, weighted = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    float e = expected[i] - expected_max, a = actual[i] - actual_max;
    if (!(a < negligible)) actual_total += std::exp(a);
    if (e < negligible) continue;
    double p = std::exp(e);
    expected_total += p;
    weighted += p * (e - a);
  }
  return weighted / expected_total + std::log(actual_total / expected_total);
}

/// Both sides are smoothed, since an int8 softmax rounds small probabilities to zero.
double kl_of_probabilities(Row expected, Row actual) {
  constexpr double smoothing = 1e-3;
  double total = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    double p = expected[i] + smoothing, q = actual[i] + smoothing;
    total += p * std::log(p / q) - p + q;
  }
  return total;
}

std::string three_digits(double value) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.3g", value);
  return text.data();
}

} // namespace

void ErrorTally::Sums::add(double e, double a) {
  ee += e * e;
  aa += a * a;
  ea += e * a;
  squared_differences += (a - e) * (a - e);
}

double ErrorTally::Sums::rms() const { return std::sqrt(error_share(squared_differences, ee)); }

double ErrorTally::Sums::cosine() const {
  double cosine = ea / std::sqrt(ee * aa);
  return squared_differences == 0 ? 1 : std::isfinite(cosine) ? cosine : 0;
}

void ErrorTally::Output::add(const Array &expected, const Array &actual) {
  bool is_aligned = expected.shape() == actual.shape();
  role.is_checked = role.is_checked && is_aligned;
  std::array floats{as_float32(expected), as_float32(actual)};
  Row wanted = floats[0].values<float>(), got = floats[1].values<float>();
  size_t count = std::min(wanted.size(), got.size());
  for (size_t i = 0; i < count; ++i) {
    if (!std::isfinite(wanted[i])) continue;
    double difference = std::abs(double{got[i]} - wanted[i]);
    largest_difference =
        std::isnan(difference) ? HUGE_VAL : std::max(largest_difference, difference);
    largest = std::max<double>(largest, std::abs(wanted[i]));
    raw.add(wanted[i], got[i]);
  }
  if (!is_aligned || count == 0 || role.kind == OutputRole::Kind::values) return;
  if (role.kind == OutputRole::Kind::integers) {
    rows += expected.size();
    for (int64_t i = 0; i < expected.size(); ++i)
      agreeing_rows += get_code(expected, i) == get_code(actual, i);
    return;
  }
  classes = expected.shape().back();
  for (size_t first = 0; first < count; first += classes)
    add_row(wanted.subspan(first, classes), got.subspan(first, classes));
}

void ErrorTally::Output::add_row(Row expected, Row actual) {
  auto expected_top = std::ranges::max_element(expected);
  auto actual_top = std::ranges::max_element(actual);
  if (!std::isfinite(*expected_top)) return;
  ++rows;
  agreeing_rows += expected_top - expected.begin() == actual_top - actual.begin();
  if (role.kind == OutputRole::Kind::probabilities) {
    kl += kl_of_probabilities(expected, actual);
    return;
  }
  kl += kl_of_logits(expected, actual, *expected_top, *actual_top);
  // Masked classes are left out.
  auto is_finite = [&](size_t i) { return std::isfinite(expected[i]); };
  double expected_sum = 0, actual_sum = 0, count = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!is_finite(i)) continue;
    expected_sum += expected[i];
    actual_sum += actual[i];
    ++count;
  }
  double expected_mean = expected_sum / count, actual_mean = actual_sum / count;
  for (size_t i = 0; i < expected.size(); ++i)
    if (is_finite(i)) centered.add(expected[i] - expected_mean, actual[i] - actual_mean);
}

OutputError ErrorTally::Output::error() const {
  OutputError error{role.name, error_share(largest_difference, largest), raw.rms(), raw.cosine()};
  error.checked = role.is_checked;
  auto count = static_cast<double>(rows);
  bool is_logits = role.kind == OutputRole::Kind::logits;
  if (rows == 0 || (is_logits && std::sqrt(centered.ee / count / classes) > max_logit_deviation))
    return error;
  error.top1 = agreeing_rows / count;
  if (role.kind != OutputRole::Kind::integers) error.kl = std::max(error_share(kl, count), 0.0);
  if (is_logits && classes >= min_centered_classes) {
    error.centered_rms = centered.rms();
    error.cosine = centered.cosine();
  }
  return error;
}

ErrorTally::ErrorTally(const std::vector<OutputRole> &outputs) {
  for (const OutputRole &role : outputs) outputs_.push_back({role});
}

void ErrorTally::add(const NamedValues &expected, const NamedValues &actual) {
  for (Output &output : outputs_)
    output.add(std::get<Array>(*find_value(expected, output.role.name)),
               std::get<Array>(*find_value(actual, output.role.name)));
}

std::vector<OutputError> ErrorTally::errors() const {
  // Labels flip at near ties, so they count only where no float output can be checked.
  bool has_floats = std::ranges::any_of(outputs_, [](const Output &output) {
    return output.role.is_checked && output.role.kind != OutputRole::Kind::integers;
  });
  std::vector<OutputError> errors;
  for (const Output &output : outputs_) {
    errors.push_back(output.error());
    if (has_floats && output.role.kind == OutputRole::Kind::integers) errors.back().checked = false;
  }
  return errors;
}

Excess worst_excess(const std::vector<OutputError> &errors, const ErrorLimits &limits) {
  Excess worst;
  for (const OutputError &error : errors) {
    auto consider = [&](std::string_view figure, double value, double limit, int power) {
      double ratio = std::isinf(limit) ? 0 : std::pow(error_share(value, limit), power);
      if (error.checked && ratio > worst.ratio)
        worst = {ratio,
                 message("expected output ", quote(error.name), " to have ", figure, " of at most ",
                         three_digits(limit), ", got ", three_digits(value))};
    };
    if (error.kl) consider("a KL divergence (max_kl)", *error.kl, limits.kl, 1);
    if (error.top1 && !error.kl)
      consider("a share of changed elements (max_rms)", 1 - *error.top1, limits.rms, 2);
    else
      consider("a relative RMS error (max_rms)", error.centered_rms.value_or(error.rms), limits.rms,
               2);
  }
  return worst;
}

} // namespace sartor::quantizer
