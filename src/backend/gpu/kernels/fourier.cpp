// Mixed-radix Stockham FFT, with a workgroup for each row and a pass for each prime factor of its
// length. A pass of radix p takes p steps for each element, so a large prime factor is slow.
#include "backend/gpu/generators.h"

#include "backend/gpu/kernels/thread_groups.h"

#include <numbers>

namespace sartor::codegen::gpu {
namespace {

/// The twiddle factors, as (real, imaginary) pairs.
void generate_roots(Kernel &kernel, const Kernel::Scratch &roots, const Dim &length, bool inverse) {
  kernel.for_each(length, [&](const Value &index) {
    // Remove multiples of pi / 2 in integers, so that the remaining angle is small and exact.
    Value count = convert(kernel.code.size(length), DType::int64),
          quarters = convert(index, DType::int64) * 4;
    Value quadrant = (quarters + (count >> 1)) / count;
    Value rest = convert(quarters - quadrant * count, roots.dtype);
    Value angle = rest / convert(count, roots.dtype) * (std::numbers::pi / 2);
    Value cosine = vector_cos(angle), sine = vector_sin(angle);
    Value is_odd = equal_to(quadrant & 1, 1),
          sign = select(equal_to(quadrant & 2, 0), kernel.code.number(1, roots.dtype), -1);
    Value real = select(is_odd, negated(sine), cosine) * sign,
          imaginary = select(is_odd, cosine, sine) * sign;
    kernel.write(roots).store(index * 2, real);
    kernel.write(roots).store(index * 2 + 1, inverse ? imaginary : negated(imaginary));
  });
}

struct Pass {
  /// One element of the pass's result. `done` is the product of the earlier factors.
  Values entry(const Value &index, const Value &done, const Value &factor) const {
    Value span = done * factor, phase = index % span, stride = length / factor;
    Value first = index / span * done;
    first = first + index % done;
    Value zero = code.number(0, rows.dtype), root_step = length / span;
    return code.loop(
        0, factor, 1, {zero, zero, code.size(0)}, [&](const Value &term, const Values &sum) {
          Value place = source + (first + term * stride) * 2, root = sum[2] * root_step * 2;
          std::array parts{rows.load(place), rows.load(place + 1), roots.load(root),
                           roots.load(root + 1)};
          Value real = fma(parts[0], parts[2], sum[0]), imaginary = fma(parts[0], parts[3], sum[1]);
          return Values{fma(negated(parts[1]), parts[3], real), fma(parts[1], parts[2], imaginary),
                        (sum[2] + phase) % span};
        });
  }

  Shader &code;
  Memory rows, roots;
  Value length, source;
};

/// The smallest prime factor of `rest`, or 1 if `rest` is 1.
Value smallest_factor(Shader &code, const Value &rest) {
  Value root = convert(apply(Builtin::sqrt, convert(rest, DType::float32)), DType::int32) + 2;
  return code.loop(2, min(root, rest), 1, {rest}, [&](const Value &trial, const Values &least) {
    Value smaller = min(trial, least[0]);
    return Values{select(equal_to(rest % trial, 0), smaller, least[0])};
  })[0];
}

} // namespace

void generate_fourier_rows(Kernels &kernels, const Node &node) {
  constexpr int max_factors = 28;
  auto op = ops::FourierRows::read(node.args());
  Dim length = op.x.dim(-2);
  Kernel::Scratch roots = kernels.add_scratch(2 * length, op.x.dtype());
  generate_roots(kernels.add("fourier_rows"), roots, length, op.inverse);

  ThreadGroupShape shape = ThreadGroupShape::whole(kernels.target);
  Kernel &kernel = kernels.add("fourier_rows", shape.threads);
  Shader &code = kernel.code;
  ThreadGroups thread_group(kernel, shape,
                            element_count(sublist(op.x.shape(), 0, op.x.rank() - 2)));
  // Each row has two halves in the scratch buffer, and the passes ping-pong between them.
  Memory rows =
      kernel.write(kernels.add_scratch(2 * element_count(op.x.shape()), op.x.dtype())).exchanged();
  Value count = code.size(length), size = count * 2, start = thread_group.item * size;
  thread_group.share(0, size, [&](const Value &i) {
    Value value = kernel.read(op.x).load(start + i);
    rows.store(start * 2 + i, value);
  });
  Value half = code.loop(
      0, max_factors, 1, {code.size(0), code.size(1)}, [&](const Value &, const Values &state) {
        auto run_pass = [&] {
          Value factor = smallest_factor(code, count / state[1]), other = size - state[0];
          Pass pass{code, rows, kernel.read(roots), count, start * 2 + state[0]};
          code.barrier(true);
          thread_group.share(0, count, [&](const Value &index) {
            Values pair = pass.entry(index, state[1], factor);
            Value place = start * 2 + other;
            place = place + index * 2;
            for (int part = 0; part < 2; ++part) rows.store(place + part, pair[part]);
          });
          return Values{other, state[1] * factor};
        };
        return code.branch(state[1] < count, run_pass, [&] { return state; });
      })[0];
  code.barrier(true);
  thread_group.share(0, size, [&](const Value &i) {
    Value value = rows.load(start * 2 + half + i);
    kernel.write(node.result()).store(start + i, value);
  });
}

} // namespace sartor::codegen::gpu
