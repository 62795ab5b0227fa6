#include "reference/primitives.h"

#include "support/dtype/element.h"
#include "support/message.h"

namespace sartor::reference {
namespace {

template <typename T, size_t... operand, typename Function>
void fill(const Array &result, const Call &call, std::index_sequence<operand...>,
          Function function) {
  std::array strides{broadcast_strides(call.operands[operand].shape(), result.rank())...};
  int64_t next = 0;
  for_each_index(result.shape(), [&](const Ints &index) {
    set_element(result, next++,
                function(get_element<T>(call.operands[operand], dot(index, strides[operand]))...));
  });
}

template <size_t arity, auto function>
Array on_numbers(const Call &call) {
  Array result = call.result();
  with_wide_type(call.operands.back().dtype(), [&]<typename T>(T) {
    fill<T>(result, call, std::make_index_sequence<arity>(), function);
  });
  return result;
}

template <double (*function)(double)>
Array on_floats(const Call &call) {
  Array result = call.result();
  for (int64_t i = 0; i < result.size(); ++i)
    set_element(result, i, function(get_element<double>(call.operands[0], i)));
  return result;
}

constexpr auto negate = []<typename T>(T x) { return times(x, static_cast<T>(-1)); };

constexpr auto divide = []<typename T>(T a, T b) {
  if (std::is_integral_v<T> && b == 0) fail("the divisor must not be 0, got 0");
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? negate(a) : a / b;
};

constexpr auto modulo = []<typename T>(T a, T b) {
  if constexpr (std::is_integral_v<T>)
    return plus(a, negate(times(divide(a, b), b)));
  else
    return std::fmod(a, b);
};

template <auto function>
Array on_bits(const Call &call) {
  Array result = call.result();
  if (is_signed_integer(result.dtype()))
    fill<int64_t>(result, call, std::make_index_sequence<2>(), function);
  else
    fill<uint64_t>(result, call, std::make_index_sequence<2>(), function);
  return result;
}

constexpr auto shift_left = []<typename T>(T a, T b) {
  return static_cast<uint64_t>(b) < 64 ? a << b : 0;
};
constexpr auto shift_right = []<typename T>(T a, T b) {
  return static_cast<uint64_t>(b) < 64 ? a >> b : a >> 63 >> 1;
};

/// `where` only moves bits, and so supports any element type.
Array selected(const Call &call) {
  std::vector<Array> codes = call.operands;
  for (Array &operand : codes) operand = reinterpreted(operand, code_type(operand.dtype()));
  Array result = call.result();
  fill<uint64_t>(reinterpreted(result, codes.back().dtype()), {call.node, codes, call.bindings},
                 std::make_index_sequence<3>(),
                 [](uint64_t flag, uint64_t a, uint64_t b) { return flag != 0 ? a : b; });
  return result;
}

Array bits_recast(const Call &call) {
  const Array &x = call.operands[0];
  DType dtype = call.node.result().dtype();
  Array bits = x.dtype() == DType::boolean ? converted(x, DType::uint8) : x;
  return dtype == DType::boolean ? converted(reinterpreted(bits, DType::uint8), dtype)
                                 : reinterpreted(bits, dtype);
}

} // namespace

Ints broadcast_strides(const Ints &shape, size_t rank) {
  Ints strides = row_major_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 1) strides[axis] = 0;
  return joined(Ints(rank - shape.size(), 0), strides);
}

std::vector<Primitive> elementwise_primitives() {
  using namespace ops;
  return {
      {Negative::def, on_numbers<1, negate>},
      {Abs::def,
       on_numbers<1, [](auto x) { return x <= 0 ? plus(negate(x), decltype(x){0}) : x; }>},
      {Sqrt::def, on_floats<std::sqrt>},
      {Exp::def, on_floats<std::exp>},
      {Log::def, on_floats<std::log>},
      {Tanh::def, on_floats<std::tanh>},
      {Erf::def, on_floats<std::erf>},
      {Sin::def, on_floats<std::sin>},
      {Cos::def, on_floats<std::cos>},
      {Arctan2::def, on_numbers<2, [](auto a, auto b) { return std::atan2(a, b); }>},
      {Rint::def, on_floats<std::rint>},
      {Fmod::def, on_numbers<2, modulo>},
      {BitwiseAnd::def, on_bits<std::bit_and{}>},
      {BitwiseOr::def, on_bits<std::bit_or{}>},
      {LeftShift::def, on_bits<shift_left>},
      {RightShift::def, on_bits<shift_right>},
      {Floor::def, on_floats<std::floor>},
      {Ceil::def, on_floats<std::ceil>},
      {Add::def, on_numbers<2, [](auto a, auto b) { return plus(a, b); }>},
      {Subtract::def, on_numbers<2, [](auto a, auto b) { return plus(a, negate(b)); }>},
      {Multiply::def, on_numbers<2, [](auto a, auto b) { return times(a, b); }>},
      {Divide::def, on_numbers<2, divide>},
      {TruncateDivide::def, on_numbers<2, divide>},
      {RealPower::def, on_numbers<2, [](auto a, auto b) { return std::pow(a, b); }>},
      {Minimum::def, on_numbers<2, [](auto a, auto b) { return smaller(a, b); }>},
      {Maximum::def, on_numbers<2, [](auto a, auto b) { return larger(a, b); }>},
      {Equal::def, on_numbers<2, [](auto a, auto b) { return a == b; }>},
      {Less::def, on_numbers<2, [](auto a, auto b) { return a < b; }>},
      {LessEqual::def, on_numbers<2, [](auto a, auto b) { return a <= b; }>},
      {Where::def, selected},
      {Astype::def,
       [](const Call &call) { return converted(call.operands[0], call.node.result().dtype()); }},
      {BitCast::def, bits_recast},
  };
}

} // namespace sartor::reference
