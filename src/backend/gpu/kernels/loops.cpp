// Elementwise ops, gathers, copies and concat-like ops, with a thread for each element; and
// scatters.
#include "backend/gpu/generators.h"

#include "backend/common/vector_math.h"
#include "backend/gpu/expression.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::gpu {
namespace {

void generate_piece(Kernel &kernel, const Region &region, const Piece &piece) {
  const Shape &shape = piece.target.shape;
  Expression expression(region, piece.value, shape);
  MergedAxes axes = merge_axes(shape, axis_range(0, std::ssize(shape)),
                               joined(expression.views(), std::vector{piece.target}));
  kernel.for_each(total_size(axes), [&](const Value &index) {
    Position position = Position::of(index, axes);
    Value value = expression.emit(kernel, position);
    kernel.write(region.stitched.result())
        .store(position.offset_in(kernel.code, piece.target), value);
  });
}

/// A line is the elements along the scatter's axis. Each output element has one owning thread,
/// which scans all its line's updates in order, so repeated indices need no atomics.
void generate_scatter(Kernel &kernel, const Region &region, const ops::ScatterUpdate &op) {
  constexpr int64_t few_lines = 4096, few_updates = 16, max_owners = 32;
  Shader &code = kernel.code;
  const Shape &shape = op.updates.shape();
  Expression indices(region, op.indices, shape), updates(region, op.updates, shape);
  MergedAxes lines =
      merge_axes(shape, joined(axis_range(0, op.axis), axis_range(op.axis + 1, op.x.rank())),
                 joined(indices.views(), updates.views(), std::vector{region.store}));
  int64_t owners = provably_at_most(total_size(lines), few_lines) &&
                           !provably_at_most(shape[op.axis], few_updates)
                       ? max_owners
                       : 1;
  Memory output = kernel.write(region.stitched.result());
  kernel.for_each(total_size(lines) * owners, [&](const Value &number) {
    auto [owner, line] = split_index(number, total_size(lines));
    Position start = Position::of(line, lines);
    code.loop(0, code.size(shape[op.axis]), 1, [&](const Value &step) {
      Position source = start.at(op.axis, step);
      Value index = kernel.checked_index(indices.emit(kernel, source),
                                         region.fusion_root().source_loc(), op.x.dim(op.axis));
      Value is_own = equal_to(index & (owners - 1), owner);
      code.when(is_own & (0 <= index), [&] {
        Value offset = start.at(op.axis, index).offset_in(code, region.store);
        Value value = updates.emit(kernel, source);
        output.store(offset, op.kind == ReduceKind::set
                                 ? value
                                 : Accumulator{op.kind}(output.load(offset), value));
      });
    });
  });
}

} // namespace

void generate_loops(Kernels &kernels, const Region &region) {
  std::string_view method = region.root ? region.root->def().name : "loop";
  for (const Piece &piece : pieces_of(region, false)) {
    Kernel &kernel = kernels.add(method);
    kernel.counts_work = kernels.all.size() == 1;
    kernel.is_part = region.root && !region.root->is<ops::Overwrite>();
    generate_piece(kernel, region, piece);
  }
  if (auto op = region.root_as<ops::ScatterUpdate>()) {
    generate_scatter(kernels.add(method), region, *op);
    kernels.all.back().counts_work = false;
  }
}

} // namespace sartor::codegen::gpu
