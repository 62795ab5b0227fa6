#include "backend/cpu/loops/lookup.h"

#include "backend/cpu/loops/shuffles.h"
#include "backend/cpu/loops/strided.h"
#include "support/dtype/element.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

/// Whether any index is negative or too large. The sign bit shows that without comparing 64-bit
/// lanes.
Value any_unusual(const Value &indices, const Value &limit) {
  return any_lane((indices | (limit - 1 - indices)) < 0);
}

} // namespace

Value checked_index(Kernel &kernel, const Value &given, const SourceLoc &source_loc,
                    const Dim &size) {
  Value limit = convert(kernel.code.size(size), given.dtype);
  auto mended = [&] {
    Value from_end = given + limit;
    Value index = select(given < 0, from_end, given);
    Value is_valid = is_within(index, limit);
    kernel.fail_where(equal_to(is_valid, false), given,
                      {source_loc, "index {} is out of range for an axis of size {}", size});
    return Values{select(is_valid, index, 0)};
  };
  return kernel.code.branch(any_unusual(given, limit), mended, [&] { return Values{given}; })[0];
}

bool is_counting(const Region &region, const Tensor &table) {
  auto [source, view] = region.resolve(table);
  if (table.dtype() != DType::int64 || view.strides != Shape{1} || view.offset != 0) return false;
  if (auto stitched = match<ops::Stitched>(source))
    return match<ops::Iota>(stitched->body.results()[0]).has_value();
  auto constant = match<ops::Constant>(source);
  if (!constant) return false;
  for (int64_t i = 0; i < constant->value.size(); ++i)
    if (get_element<int64_t>(constant->value, i) != i) return false;
  return true;
}

Value Lookup::emit(const Position &position, const Lanes &lanes, const Value &computed) const {
  Code &code = kernel.code;
  Dim stride = lanes.stride_in(table.view);
  bool reads_one_row = entry_stride == 1 && stride == 0;
  Value given = computed ? computed : load(indices, position, lanes);
  // int32 indices take half the registers, where no offset can overflow them.
  if (given.dtype != DType::int32 || given.lanes == 0 || counts || !reads_one_row ||
      !provably_at_most(entries, INT32_MAX))
    given = convert(given, DType::int64);
  if (computed && given.lanes > 0 && lanes.mask) given = select(lanes.mask, given, 0);
  auto entry = [&] { return checked_index(kernel, given, source_loc, entries); };
  if (counts) return entry();
  Pointer first = table.base + position.offset_in(code, table.view);
  if (given.lanes == 0) return load_lanes(first + entry() * code.size(entry_stride), stride, lanes);
  if (!reads_one_row) {
    Value offsets = entry() * code.size(entry_stride);
    offsets = offsets + code.lane_numbers(lanes.width) * code.size(stride);
    return load_each(first, offsets, lanes.mask);
  }

  auto picked = [&] { return Values{pick_from_row(first, entry(), entries, lanes.mask)}; };
  if (lanes.mask || computed) return picked()[0];
  // Fast path for consecutive indices, which make up most of a row that is padded by a gather.
  Value start = convert(load(indices, position, {no_axis, 1}), DType::int64);
  Value follows =
      equal_to(given - code.lane_numbers(lanes.width, given.dtype), convert(start, given.dtype));
  Value is_run = equal_to(any_lane(equal_to(follows, false)), false);
  is_run = is_run & is_within(start, code.size(Dim::max(entries - lanes.width + 1, 0)));
  // Indices that are far apart are in memory already, and a load for each beats a gather.
  auto index_at = [&](int64_t lane) {
    return convert(load(indices, position.at(lanes.axis, code.size(lane)), {no_axis, 1}),
                   DType::int64);
  };
  auto one_by_one = [&] {
    Values elements;
    for (int i = 0; i < lanes.width; ++i)
      elements.push_back(splat((first + index_at(i)).load(), 1));
    return Values{concatenated(elements)};
  };
  auto spread = [&] {
    Value span = index_at(lanes.width - 1) - start + 2 * lanes.width;
    Value is_close = is_within(span, code.size(int64_t{4} * lanes.width));
    return code.branch(is_close | any_unusual(given, convert(code.size(entries), given.dtype)),
                       picked, one_by_one);
  };
  return code.branch(is_run, [&] { return Values{(first + start).load(lanes.width)}; }, spread)[0];
}

} // namespace sartor::codegen::cpu
