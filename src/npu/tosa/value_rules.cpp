// What TOSA requires of constant operands, and of attributes that depend on types.
#include "npu/tosa/findings.h"
#include "support/dtype/element.h"

namespace sartor::tosa {
namespace {

/// Reports the first element of a constant operand that `allows` refuses.
void expect_each(Findings &f, size_t index, const std::string &rule,
                 const std::function<bool(double)> &allows) {
  const std::optional<Array> &data = f.input(index).data;
  for (int64_t i = 0; data && i < data->size(); ++i)
    if (double value = get_element<double>(*data, i); !allows(value)) {
      f.expect(false, rule,
               is_float(data->dtype()) ? to_text(value) : to_text(get_element<int64_t>(*data, i)));
      return;
    }
}

void expect_within(Findings &f, size_t index, int64_t lowest, int64_t highest) {
  expect_each(f, index, message(lowest, " <= ", f.def.input(index).name, " <= ", highest),
              [&](double value) { return value >= lowest && value <= highest; });
}

void zero_points(Findings &f) {
  for (size_t i = 0; i < f.op.inputs.size(); ++i) {
    const std::string &name = f.def.input(i).name;
    DType dtype = f.input(i).dtype;
    if (!name.ends_with("_zp") || dtype == DType::int8) continue;
    bool is_unsigned =
        name == "input_zp" ? f.op.attributes.input_unsigned : f.op.attributes.output_unsigned;
    if (dtype == DType::int16 && is_unsigned)
      expect_each(f, i, name + " is 0 or 32768",
                  [](double value) { return value == 0 || value == INT16_MIN; });
    else
      expect_each(f, i, message(name, " == 0 for ", dtype),
                  [](double value) { return value == 0; });
  }
}

void rescaling(Findings &f) {
  const Attributes &a = f.op.attributes;
  f.expect_equal("the multiplier's type follows scale32", f.input(1).dtype,
                 a.scale32 ? DType::int32 : DType::int16);
  f.expect(a.scale32 || a.rounding_mode != Rounding::twice, "DOUBLE_ROUND has scale32",
           "scale32 = false");
  expect_within(f, 1, 0, INT32_MAX);
  expect_within(f, 2, 2, 62);
}

void resizing(Findings &f) {
  DType dtype = f.input(0).dtype;
  if (dtype != DType::int8 && dtype != DType::int16) return;
  DType blended = dtype == DType::int8 ? DType::int32 : DType::int48;
  DType given = f.output().dtype == DType::int64 ? DType::int48 : f.output().dtype;
  f.expect_equal("the output's type follows the mode", given,
                 f.op.attributes.mode == ResizeMode::bilinear ? blended : dtype);
}

} // namespace

void check_values(Findings &f) {
  zero_points(f);
  const Attributes &a = f.op.attributes;
  switch (f.op.code) {
  case Code::clamp:
    f.expect(a.min_val <= a.max_val, "min_val <= max_val", message(a.min_val, " and ", a.max_val));
    return;
  case Code::mul: return expect_within(f, 2, 0, f.input(0).dtype == DType::int32 ? 63 : 0);
  case Code::arithmetic_right_shift:
  case Code::logical_left_shift:
  case Code::logical_right_shift: return expect_within(f, 1, 0, dtype_bits(f.input(0).dtype) - 1);
  case Code::intdiv:
    return expect_each(f, 1, "input2 != 0", [](double value) { return value != 0; });
  case Code::gather:
  case Code::scatter: return expect_within(f, 1, 0, f.input(0).shape[1] - 1);
  case Code::rescale: return rescaling(f);
  case Code::resize: return resizing(f);
  default: return;
  }
}

} // namespace sartor::tosa
