// A work item takes one block of sequences through all steps of one direction. A step multiplies
// the block's rows into scratch memory, and applies the gates while those sums are in the L1 cache.
// Each row's arithmetic is the same in any block.
#include "backend/cpu/recurrent/recurrent.h"

#include "backend/common/vector_math.h"
#include "backend/cpu/recurrent/step_weights.h"
#include "support/integer.h"
#include "support/message.h"

namespace sartor::codegen::cpu {
namespace {

// The rough cycles of a cell's elementwise part, for one vector of one gate.
constexpr int64_t cycles_per_gate = 12;

/// Locates one of a step's arrays, from the block's first row on. Strides count elements.
struct StepArray {
  Pointer base;
  Dim row_stride, slot_stride, unit_stride = 1;
  /// The distance to the same element in the following step, for an array that has an axis of
  /// steps.
  Value step_stride = {};
  bool is_written = false;
};

/// The machine of a `CellStep` that emits code, and the parts that both kernels share.
class RecurrenceEmitter {
public:
  using T = Value;

  explicit RecurrenceEmitter(Kernel &kernel)
      : kernel_(kernel), code_(kernel.code), t_(kernel.region, kernel.target), s_(t_.sizes),
        weights_(kernel, t_), output_(kernel.output().base), units_(s_.units.value()),
        width_(t_.tile.lanes) {
    if (!kernel.region.computed.is(kernel.region.fusion_root().result()) ||
        kernel.region.store.strides != row_major_strides(kernel.region.computed.shape()))
      fail("internal error: a recurrence has no epilogue");
    // With two registers to a value, the long chains of the activations overlap.
    if (kernel.target.vector_registers >= 32 && units_ % (int64_t{2} * width_) == 0) width_ *= 2;
    arrays_[CellArray::products] = scratch_array(1, t_.padded_columns, units_);
  }

  void generate_forward(const ops::RecurrenceCore &op) {
    Access trace = kernel_.output(), projected = kernel_.read(op.projected);
    if (!op.saves_gates && s_.cell.kind == RecurrentCell::Kind::gru)
      arrays_[CellArray::gates] = scratch_array(s_.cell.saved_gates(), units_, units_);
    streams_ = {{CellArray::projected, s_.cell.gates()},
                {CellArray::next, s_.cell.states()},
                {CellArray::gates, op.saves_gates ? s_.cell.saved_gates() : 0}};
    for_each_block([&] {
      if (op.candidate_bias) arrays_[CellArray::candidate_bias] = parameter(op.candidate_bias);
      code_.loop(0, 2, 1, [&](const Value &end) {
        locate_trace(trace, end * code_.size(s_.steps + 1), code_.size(0));
        write_initial(op.initial);
      });
      for_each_step(is_reversed(), [&](const Value &step, const Value &towards) {
        arrays_[CellArray::projected] = sequence_array(projected, step, towards);
        locate_trace(trace, step + 1, towards);
        CellStep(s_.cell, *this).forward();
      });
    });
  }

  void generate_backward(const ops::RecurrenceGradient &op) {
    Access trace = kernel_.read(op.trace), dy = kernel_.read(op.dy);
    GradientSections sections(s_);
    auto section = [&](const Dim &start, const Shape &shape) {
      return Access{output_, {shape, row_major_strides(shape), start}};
    };
    StepArray carried = scratch_array(s_.cell.states(), t_.padded_columns, t_.padded_columns);
    arrays_[CellArray::carried] = carried;
    streams_ = {{CellArray::dy, 1},
                {CellArray::previous, s_.cell.states()},
                {CellArray::gates, s_.cell.saved_gates()},
                {CellArray::dprojected, s_.cell.gates()},
                {CellArray::dproducts, sections.dproducts == 0 ? 0 : s_.cell.gates()}};
    for_each_block([&] {
      // The matmul also adds to the padding, where stale subnormals would be slow.
      code_.loop(0, rows_ * code_.size(carried.row_stride), t_.tile.lanes, [&](const Value &index) {
        (carried.base + index).store(code_.number(0, DType::float32, t_.tile.lanes));
      });
      for (int64_t state = 0; state < s_.cell.states(); ++state)
        copy(state_array(kernel_.read(op.dlast[state])), 0, carried, state);
      for_each_step(equal_to(is_reversed(), false), [&](const Value &step, const Value &towards) {
        arrays_[CellArray::dy] = sequence_array(dy, step, towards);
        arrays_[CellArray::dprojected] =
            sequence_array(section(0, sections.gates_shape), step, towards);
        arrays_[CellArray::dproducts] =
            sequence_array(section(sections.dproducts, sections.gates_shape), step, towards);
        locate_trace(trace, step + 1, towards);
        CellStep(s_.cell, *this).backward();
      });
      for (int64_t state = 0; state < s_.cell.states(); ++state) {
        Dim start = sections.dinitial + element_count(s_.state_shape()) * state;
        copy(carried, state, state_array(section(start, s_.state_shape())), 0);
      }
    });
  }

  void for_units(const std::function<void()> &body) {
    code_.loop(0, rows_, 1, [&](const Value &row) {
      row_ = row;
      for_each_vector(Span::whole(code_, {units_, 0}), width_,
                      [&](const Value &unit, const Lanes &lanes) {
                        unit_ = unit;
                        lanes_ = lanes;
                        body();
                      });
    });
  }
  Value load(const CellSlot &slot) const { return load_from(arrays_.at(slot.array), slot.index); }
  void store(const CellSlot &slot, const Value &x) const {
    store_to(arrays_.at(slot.array), slot.index, x);
  }
  Value zero() const { return code_.number(0, DType::float32, width_); }
  Value if_active(const Value &x, const std::optional<CellSlot> &other) const {
    if (!s_.active) return x;
    Value otherwise = other ? load(*other) : zero();
    return select(is_active(row_), x, otherwise);
  }
  static Value activate(const GateActivation &f, const Value &x) {
    if (f.name == "sigmoid") return 1 / (1 + vector_exp_without_underflow(negated(x)));
    if (f.name == "tanh") return vector_tanh(x);
    if (f.name == "relu") return max(0, x);
    return min(1, max(0, x * f.parameters[0] + f.parameters[1]));
  }
  static Value clipped(const Value &x, double limit) { return min(limit, max(-limit, x)); }
  static Value if_positive(const Value &margin, const Value &x) {
    return select(margin <= 0, 0, x);
  }

  void multiply(const CellProduct &product) const {
    multiply_into(product, product.left, CellArray::products);
  }
  void multiply_back(const CellProduct &product, CellArray target) const {
    multiply_into(product, {CellArray::dproducts, product.first_gate}, target);
  }

private:
  void for_each_block(const std::function<void()> &body) {
    // A GEMV is bound by the cache, and takes as long as two rows.
    Dim vectors = s_.steps * Dim::max(s_.batch, 2) * s_.directions *
                  (s_.cell.gates() * ceil_divide(units_, int64_t{t_.tile.lanes}));
    auto run_block = [&](const Value &item) {
      auto [direction, block] = split_index(item, t_.blocks);
      Value batch = code_.size(s_.batch), blocks = code_.size(t_.blocks);
      direction_ = direction;
      first_row_ = block * batch / blocks;
      rows_ = t_.blocks == 1 ? batch : (block + 1) * batch / blocks - first_row_;
      if (s_.peepholes) arrays_[CellArray::peepholes] = parameter(s_.peepholes);
      body();
    };
    kernel_.for_each_tile(t_.blocks * s_.directions, vectors * (units_ / 2 + cycles_per_gate),
                          run_block);
  }

  Value is_reversed() const { return equal_to(direction_, s_.direction == "reverse" ? 0 : 1); }

  /// `body` gets the time step, and the difference to the one that follows it.
  void for_each_step(const Value &descends,
                     const std::function<void(const Value &, const Value &)> &body) {
    Value towards = select(descends, code_.size(-1), 1);
    code_.loop(0, code_.size(s_.steps), 1, [&](const Value &count) {
      step_ = select(descends, code_.size(s_.steps - 1) - count, count);
      body(step_, towards);
    });
  }

  Value is_active(const Value &row) const {
    Position position = Position().at(0, step_).at(1, first_row_ + row);
    return cpu::load(kernel_.read(s_.active), position, {no_axis, 1});
  }

  void multiply_into(const CellProduct &product, const CellSlot &left, CellArray target) const {
    const StepArray &rows = arrays_.at(left.array), &sums = arrays_.at(target);
    auto run = [&] {
      StepWeights::Operands operands{.direction = direction_,
                                     .rows = rows_,
                                     .left = rows.base + code_.size(rows.slot_stride * left.index),
                                     .left_stride = rows.row_stride,
                                     .sums = sums.base,
                                     .sums_stride = sums.row_stride.value(),
                                     .accumulates = target == CellArray::carried,
                                     .is_backwards = 0 < (step_ & 1),
                                     .prefetch = nullptr};
      if (product.first_gate == 0)
        operands.prefetch = std::bind_front(&RecurrenceEmitter::prefetch, this);
      weights_.multiply(product, operands);
    };
    if (!s_.active) return run();
    Values any = code_.loop(
        0, rows_, 1, {code_.number(false, DType::boolean)},
        [&](const Value &row, const Values &so_far) { return Values{so_far[0] | is_active(row)}; });
    code_.when(any[0], run);
  }

  /// Scratch memory with rows of `count` parts of `length` elements.
  StepArray scratch_array(int64_t count, int64_t length, int64_t slot_stride) {
    return {kernel_.add_scratch(t_.max_block_rows * count * length, DType::float32), count * length,
            slot_stride};
  }

  /// For [directions, slots * units].
  StepArray parameter(const Tensor &x) const {
    auto [base, view] = kernel_.read(x);
    return {base + Position().at(0, direction_).offset_in(code_, view), 0, view.strides[1] * units_,
            view.strides[1]};
  }

  /// For [directions, batch, units].
  StepArray state_array(const Access &x) const {
    Position first = Position().at(0, direction_).at(1, first_row_);
    return {x.base + first.offset_in(code_, x.view), x.view.strides[1], 0, x.view.strides[2]};
  }

  /// For [steps, batch, directions, slots * units].
  StepArray sequence_array(const Access &x, const Value &step, const Value &towards) const {
    const Shape &strides = x.view.strides;
    Position first = Position().at(0, step).at(1, first_row_).at(2, direction_);
    return {x.base + first.offset_in(code_, x.view),
            strides[1],
            strides[3] * units_,
            strides[3],
            towards * code_.size(strides[0]),
            x.base.handle == output_.handle};
  }

  /// Locates the states and the saved gates of the step at `position` in the trace.
  void locate_trace(const Access &trace, const Value &position, const Value &towards) {
    const StridedView &view = trace.view;
    auto slots = [&](int64_t first, const Value &at) {
      StridedView one{sublist(view.shape, 1, 5), sublist(view.strides, 1, 5),
                      view.offset + view.strides[0] * first};
      StepArray array = sequence_array({trace.base, one}, at, towards);
      array.slot_stride = view.strides[0];
      return array;
    };
    arrays_[CellArray::previous] = slots(0, position + select(is_reversed(), code_.size(1), -1));
    arrays_[CellArray::next] = slots(0, position);
    if (s_.cell.saves_gates) arrays_[CellArray::gates] = slots(s_.cell.states(), position);
  }

  void write_initial(const std::vector<Tensor> &initial) {
    for_units([&] {
      for (int64_t state = 0; state < std::ssize(initial); ++state)
        store({CellArray::next, state}, load_from(state_array(kernel_.read(initial[state])), 0));
      for (int64_t slot = 0; s_.cell.saves_gates && slot < s_.cell.saved_gates(); ++slot)
        store({CellArray::gates, slot}, zero());
    });
  }

  void copy(const StepArray &from, int64_t from_slot, const StepArray &to, int64_t to_slot) {
    for_units([&] { store_to(to, to_slot, load_from(from, from_slot)); });
  }

  Pointer address_in(const StepArray &array, int64_t slot, const Value &row,
                     const Value &unit) const {
    Value row_start = row * code_.size(array.row_stride) + code_.size(array.slot_stride * slot);
    return array.base + (row_start + unit * code_.size(array.unit_stride));
  }

  /// Fetches one cache line of each slot of the following step. Steps lie too far apart for the
  /// hardware's prefetcher.
  void prefetch(const Value &row, const Value &unit) const {
    for (const auto &[name, slots] : streams_)
      for (int64_t slot = 0; slot < slots; ++slot) {
        const StepArray &array = arrays_.at(name);
        Pointer line = address_in(array, slot, row, unit) + array.step_stride;
        if (array.is_written)
          line.prefetch_for_writing();
        else
          line.prefetch();
      }
  }

  Value load_from(const StepArray &array, int64_t slot) const {
    return splat(load_lanes(address_in(array, slot, row_, unit_), array.unit_stride, lanes_),
                 width_);
  }
  /// All arrays that are written have contiguous units.
  void store_to(const StepArray &array, int64_t slot, const Value &x) const {
    address_in(array, slot, row_, unit_).store(x, lanes_.mask);
  }

  Kernel &kernel_;
  Code &code_;
  StepTiling t_;
  const RecurrenceSizes &s_;
  StepWeights weights_;
  Pointer output_;
  int64_t units_;
  int width_;
  std::map<CellArray, StepArray> arrays_;
  /// The arrays that each step takes from memory, with their numbers of slots.
  std::vector<std::pair<CellArray, int64_t>> streams_;
  /// The work item, the step and the vector for which code is being emitted.
  Value direction_, first_row_, rows_, step_, row_, unit_;
  Lanes lanes_{};
};

void generate_recurrence(Kernel &kernel) {
  const Node &root = kernel.region.fusion_root();
  RecurrenceEmitter emitter(kernel);
  if (auto op = root.as<ops::RecurrenceCore>()) return emitter.generate_forward(*op);
  emitter.generate_backward(ops::RecurrenceGradient::read(root.args()));
}

} // namespace

std::vector<void (*)(Kernel &)> recurrence_generators(const Region &region, const Target &target) {
  if (StepTiling(region, target).is_packed_ahead) return {generate_recurrence};
  return {generate_step_weights, generate_recurrence};
}

} // namespace sartor::codegen::cpu
