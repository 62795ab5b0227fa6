#include "backend/cpu/attention/problem.h"

#include "backend/common/vector_math.h"
#include "backend/cpu/attention/attention.h"
#include "backend/cpu/pointwise.h"

#include <cmath>

namespace sartor::codegen::cpu {
namespace {

// Up to this many rows, a GEMV for each costs less than a tile with idle lanes.
constexpr int64_t max_split_rows = 8;

/// The scale of a `dequantize_load` of keys or values, or null.
Tensor cache_scales(const Tensor &operand) {
  auto load = match<ops::DequantizeLoad>(operand);
  return load ? load->scale : Tensor();
}

KeysOrValues read_keys_or_values(Kernel &kernel, const Tensor &operand) {
  Tensor scales = cache_scales(operand);
  return {kernel.read(operand), scales ? kernel.read(scales) : Access()};
}

} // namespace

bool has_attention_kernel(const Node &node) {
  auto op = node.as<ops::AttentionCore>();
  auto is_head_size = [](const Dim &size) { return size.is_constant() && size.value() > 0; };
  return op && op->query.dtype() == DType::float32 && is_head_size(op->query.dim(-1)) &&
         is_head_size(op->value.dim(-1));
}

bool attends_to_narrow_keys(const Node &stitched) {
  auto op = Region(stitched).root_as<ops::AttentionCore>();
  return op && match<ops::DequantizeLoad>(op->key);
}

std::vector<Generator> attention_generators(const Region &region, const Target &target) {
  AttentionSizes sizes(region, target);
  std::vector<Generator> generators;
  if (sizes.splits_keys != 1) generators.push_back(generate_tiled_attention);
  if (sizes.splits_keys != 0)
    generators.insert(generators.end(), {generate_key_parts, generate_merged_parts});
  return generators;
}

AttentionSizes::AttentionSizes(const Region &region, const Target &target)
    : op(ops::AttentionCore::read(region.fusion_root().args())),
      lanes(target.lanes(DType::float32)), head_size(op.query.dim(-1).value()),
      value_size(op.value.dim(-1).value()), keys(op.key.dim(-2)), key_heads(op.key.dim(-3)) {
  StridedView key = region.resolve(op.key).second, value = region.resolve(op.value).second;
  auto is_same_for_all_heads = [&](const Tensor &x) {
    return !x || region.resolve(x).second.strides.end()[-3] == 0;
  };
  if (std::ranges::all_of(
          std::array{op.key, op.value, cache_scales(op.key), cache_scales(op.value)},
          is_same_for_all_heads))
    key_heads = 1;
  group = op.query.dim(-3) == key_heads ? 1 : op.query.dim(-3) / Dim::max(key_heads, 1);
  matrices = element_count(sublist(op.query.shape(), 0, op.query.rank() - 3)) * key_heads;
  rows = op.query.dim(-2) * group;
  bool has_gemv = key.strides.back() == 1 && value.strides.back() == 1 && head_size % lanes == 0 &&
                  value_size % lanes == 0;
  splits_keys = has_gemv ? Dim::min(Dim::max(max_split_rows + 1 - rows, 0), 1) : 0;
}

AttentionProblem::AttentionProblem(Kernel &kernel)
    : AttentionSizes(kernel.region, kernel.target), code(kernel.code), last(op.query.rank() - 1),
      query(kernel.read(op.query)), key(read_keys_or_values(kernel, op.key)),
      value(read_keys_or_values(kernel, op.value)) {
  Shape batch = sublist(op.query.shape(), 0, last - 2);
  batch_axes_ = batch_axes_of(sublist(op.query.shape(), 0, last));
  auto read = [&](const Tensor &x, const Shape &shape) {
    if (!x) return Access();
    Access access = kernel.read(x);
    return Access{access.base, access.view.broadcast(shape)};
  };
  mask_ = read(op.mask, joined(sublist(op.query.shape(), 0, last), Shape{keys}));
  offset_ = read(op.offset, batch);
  key_lengths_ = read(op.key_lengths, batch);
}

Position AttentionProblem::matrix_at(const Value &matrix) const {
  return Position::of(split_index(matrix, key_heads).first, batch_axes_);
}

Position AttentionProblem::row_at(const Value &matrix, const Value &row) const {
  auto [number, member] = split_index(row, group);
  Value head = split_index(matrix, key_heads).second * code.size(group) + member;
  return matrix_at(matrix).at(last - 2, head).at(last - 1, number);
}

Pointer AttentionProblem::start_of(const Access &operand, const Value &matrix) const {
  Position start = matrix_at(matrix).at(last - 2, split_index(matrix, key_heads).second);
  return operand.base + start.offset_in(code, operand.view);
}

Value AttentionProblem::scales_of(const KeysOrValues &operand, const Value &matrix,
                                  const Value &first, const Lanes &where) const {
  const Dim &stride = operand.scales.view.strides[last - 1];
  return load_lanes(start_of(operand.scales, matrix) + first * code.size(stride), stride, where);
}

Value AttentionProblem::per_batch(const Access &operand, const Value &matrix) const {
  return convert((operand.base + matrix_at(matrix).offset_in(code, operand.view)).load(),
                 DType::int64);
}

int AttentionProblem::alike_rows() const {
  bool is_alike = group.is_constant() && (!op.mask || mask_.view.strides[last - 2] == 0);
  if (!is_alike || group.value() < 1 || group.value() > max_split_rows) return 1;
  return static_cast<int>(group.value());
}

bool AttentionProblem::masks_rows_alike() const {
  return mask_.view.strides[last - 1] == 0 && (group == 1 || mask_.view.strides[last - 2] == 0);
}

bool AttentionProblem::limits_keys() const {
  return op.key_lengths || op.causal || op.left_window >= 0 || op.right_window >= 0;
}

std::pair<Value, Value> AttentionProblem::visible_keys(const Value &matrix,
                                                       const Value &row) const {
  Value first = code.size(0), end = code.size(keys);
  if (!limits_keys()) return {first, end};
  // Offsets and windows are clamped, so that their sums cannot overflow.
  constexpr int64_t far = int64_t{1} << 60;
  Value place = split_index(row, group).first;
  if (op.offset) place = place + max(min(per_batch(offset_, matrix), far), -far);
  int64_t right_window = op.causal ? 0 : op.right_window;
  if (right_window >= 0) end = min(end, place + (std::min(right_window, 2 * far) + 1));
  if (op.key_lengths) end = min(end, per_batch(key_lengths_, matrix));
  end = max(end, 0);
  if (op.left_window >= 0) first = min(max(place - std::min(op.left_window, 2 * far), 0), end);
  return {first, end};
}

Value AttentionProblem::scaled_query(const Position &row, const Value &index,
                                     const Lanes &where) const {
  double scale = op.scale != 0 ? op.scale : 1 / std::sqrt(static_cast<double>(head_size));
  return splat(load(query, row.at(last, index), where), lanes) *
         (op.softcap > 0 ? scale / op.softcap : scale);
}

Value AttentionProblem::capped(const Value &dot_product) const {
  return op.softcap > 0 ? vector_tanh(dot_product) * op.softcap : dot_product;
}

Value AttentionProblem::bias(const Position &row, const Value &key, const Value &live) const {
  Value entry = splat(load(mask_, row.at(last, key), {last, lanes, live}), lanes);
  if (entry.dtype != DType::boolean) return entry;
  return select(entry, code.number(0, DType::float32, lanes), minus_infinity);
}

Value AttentionProblem::mask_offset(const Value &matrix) const {
  return row_at(matrix, code.size(0)).offset_in(code, mask_.view);
}

Value AttentionProblem::biased(const Value &score, const Value &bias) {
  return select(equal_to(bias, minus_infinity), minus_infinity, score + bias);
}

Value AttentionProblem::normalized(const Value &mixed, const Value &total) const {
  Value result = mixed * (1 / total);
  if (op.zero_rows == "nan") return select(0 < total, result, 0);
  if (op.zero_rows == "masked") return select(equal_to(total, 0), 0, result);
  return select(equal_to(code.size(keys), 0), 0, result);
}

Value attention_weight(const Value &x) { return exp_of_negative(x, min_attention_exp_argument); }

} // namespace sartor::codegen::cpu
