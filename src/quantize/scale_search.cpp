#include "quantize/scale_search.h"

#include "runtime/device/cpu/machine.h"

#include <cmath>

namespace sartor::quantizer {
namespace {

constexpr int scale_tries = 16;
/// One lane for each try, so that the search vectorises without reordering a sum.
using Tries [[gnu::vector_size(scale_tries * sizeof(float))]] = float;

[[gnu::always_inline]] inline BlockScale best_of_tries(const IntegerFormat &format,
                                                       const float *values, int64_t stride,
                                                       std::span<const float> importance) {
  float least = 0, most = 0;
  for (int64_t k = 0; k < std::ssize(importance); ++k) {
    least = std::min(least, values[k * stride]);
    most = std::max(most, values[k * stride]);
  }
  float extreme = most > -least ? most : least;
  if (!std::isnormal(extreme)) return {};
  float inverse = 1 / extreme;
  Tries numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  Tries levels = format.first_level + format.level_step * numbers, zero_points{};
  if (format.has_zero_points) {
    // Each zero point centres the weights in the range of the integers.
    levels /= most * inverse - least * inverse;
    float middle = (most + least) * inverse / 2;
    for (int t = 0; t < scale_tries; ++t)
      zero_points[t] = clamp_and_round((format.lowest + format.highest) / 2 - middle * levels[t],
                                       format.lowest, format.highest);
  }
  // In these weighted sums, q is the rounded value and r is the rounding residual.
  Tries lowest = format.lowest - zero_points, highest = format.highest - zero_points;
  Tries qq{}, qr{}, rr{};
  for (int64_t k = 0; k < std::ssize(importance); ++k) {
    float x = values[k * stride] * inverse, weight = importance[k];
    Tries exact = x * levels, q = exact > lowest ? exact : lowest;
    q = ((q < highest ? q : highest) + rounding_shift) - rounding_shift;
    Tries r = exact - q, weighted = weight * q;
    qq += weighted * q;
    qr += weighted * r;
    rr += weight * r * r;
  }
  Tries corrections = qr / qq, errors = (rr - qr * corrections) / (levels * levels);
  int best = 0;
  float min_error = errors[0];
  for (int t = 1; t < scale_tries; ++t) {
    best = errors[t] < min_error ? t : best;
    min_error = std::min(min_error, float{errors[t]});
  }
  return {extreme / levels[best] * (1 + corrections[best]), zero_points[best]};
}

#if defined(__x86_64__)
[[gnu::target("avx512f")]] BlockScale search_with_avx512(const IntegerFormat &format,
                                                         const float *values, int64_t stride,
                                                         std::span<const float> importance) {
  return best_of_tries(format, values, stride, importance);
}

[[gnu::target("avx2")]] BlockScale search_with_avx2(const IntegerFormat &format,
                                                    const float *values, int64_t stride,
                                                    std::span<const float> importance) {
  return best_of_tries(format, values, stride, importance);
}
#endif

} // namespace

BlockScale search_scale(const IntegerFormat &format, const float *values, int64_t stride,
                        std::span<const float> importance) {
#if defined(__x86_64__)
  static const bool has_avx512 = machine_has("avx512"), has_avx2 = machine_has("avx2");
  if (has_avx512) return search_with_avx512(format, values, stride, importance);
  if (has_avx2) return search_with_avx2(format, values, stride, importance);
#endif
  return best_of_tries(format, values, stride, importance);
}

} // namespace sartor::quantizer
