#include "backend/gpu/kernels/tiles.h"

namespace sartor::codegen::gpu {
namespace {

// A thread's rows and columns come in runs of this many, which it loads as one.
constexpr int run = 4;
// Padding avoids bank conflicts between the lines of a panel, and keeps them aligned to 16 bytes.
constexpr int float_padding = 4, half_padding = 8;
constexpr int max_staged_bytes = 16 << 10;

int panel_elements(const TileShape &shape, int lines) {
  if (!shape.has_matrices()) return shape.block_k * (lines + float_padding);
  return std::max(lines * (shape.block_k + half_padding), shape.block_k * (lines + half_padding));
}

} // namespace

TileShape TileShape::in_registers(int rows, int columns, int block_k, int side, int slices) {
  return {rows, columns, block_k, rows * columns / (side * side) * slices, side, slices};
}

TileShape TileShape::in_matrices(int rows, int columns, const Target &target) {
  return {rows, columns, 2 * target.matrix->depth, 4 * target.subgroup_size};
}

/// One operand's K block in shared memory. Each thread prefetches its part of the next block into
/// registers before the multiplications, and stores it after them.
class Tile::Panel {
public:
  Panel(Tile &tile, const MatmulOperand &operand, const Range &lines, int count, int start)
      : by_lines(tile.shape_.has_matrices() && operand.is_k_contiguous),
        pitch((by_lines ? tile.shape_.block_k : count) +
              (tile.shape_.has_matrices() ? half_padding : float_padding)),
        tile_(tile), operand_(operand), lines_(lines), count_(count), start_(start),
        lanes_(count * tile.shape_.block_k % (operand.lanes * tile.shape_.threads) == 0
                   ? operand.lanes
                   : 1) {}

  Value index(const Value &line, const Value &k_index) const {
    return (by_lines ? line * pitch + k_index : k_index * pitch + line) + start_;
  }

  /// Returns, for each of the thread's loads, an in-bounds flag and then the loaded values.
  Values fetch(const Range &k_range) const {
    Values fetched;
    for (int piece = 0; piece < pieces(); ++piece) {
      auto [line, k_index] = corner_of(piece);
      line = lines_.first + line;
      k_index = k_range.first + k_index;
      auto [offset, is_inside] = operand_.place(line, k_index);
      is_inside = is_inside & (line < lines_.end);
      fetched.push_back(is_inside = is_inside & (k_index < k_range.end));
      fetched =
          joined(std::move(fetched), operand_.memory.load(select(is_inside, offset, 0), lanes_));
    }
    return fetched;
  }

  /// Stores the values from `fetch` into shared memory, and returns the end of those that it
  /// consumed.
  Values::const_iterator store(Values::const_iterator fetched, const Value &first_k) const {
    for (int piece = 0; piece < pieces(); ++piece) {
      auto [line, k_index] = corner_of(piece);
      Value is_inside = *fetched++;
      for (int lane = 0; lane < lanes_; ++lane) {
        Value value = *fetched++;
        if (operand_.dequantize) {
          Value own_line = select(is_inside, lines_.first + line, 0);
          value = operand_.dequantize(value, own_line, select(is_inside, first_k + k_index, 0));
        }
        tile_.panels_.store(index(line, k_index),
                            select(is_inside, convert(value, tile_.panels_.dtype), 0));
        Value &moving = operand_.is_k_contiguous ? k_index : line;
        moving = moving + 1;
      }
    }
    return fetched;
  }

  /// Whether K is the contiguous axis in shared memory. `pitch` is the stride of the other axis.
  const bool by_lines;
  const int pitch;

private:
  int pieces() const { return count_ * tile_.shape_.block_k / (lanes_ * tile_.shape_.threads); }

  /// The first line and k index of a load. Adjacent threads load adjacent memory.
  std::pair<Value, Value> corner_of(int piece) const {
    Value number = tile_.code_.thread() + piece * tile_.shape_.threads;
    auto [outer, inner] =
        split_index(number, (operand_.is_k_contiguous ? tile_.shape_.block_k : count_) / lanes_);
    inner = inner * lanes_;
    return operand_.is_k_contiguous ? std::pair(outer, inner) : std::pair(inner, outer);
  }

  Tile &tile_;
  const MatmulOperand &operand_;
  Range lines_;
  int count_, start_, lanes_;
};

Tile::Tile(Shader &code, const TileShape &shape, DType sum_type)
    : code_(code), shape_(shape), sum_type_(sum_type) {
  int row_bytes = shape.columns * shape.slices * static_cast<int>(dtype_size(sum_type));
  slab_rows_ = std::min(shape.rows, max_staged_bytes / (shape.has_matrices() ? 2 : 1) / row_bytes);
  int staged = slab_rows_ * shape.columns * shape.slices;
  int panels = panel_elements(shape, shape.rows) + panel_elements(shape, shape.columns);
  if (shape.has_matrices()) {
    down_ = shape.rows / 2 / code.target.matrix->rows;
    across_ = shape.columns / 2 / code.target.matrix->columns;
    std::tie(own_row_, own_column_) = split_index(code.subgroup(), 2);
    panels_ = code.add_shared(panels, DType::float16);
    staged_ = code.add_shared(staged, sum_type);
    return;
  }
  down_ = across_ = shape.side / run;
  auto [slice, thread_in_slice] = split_index(code.thread(), shape.threads / shape.slices);
  slice_ = shape.slices == 1 ? code.size(0) : slice;
  std::tie(own_row_, own_column_) = split_index(thread_in_slice, shape.columns / shape.side);
  panels_ = staged_ = code.add_shared(std::max(panels, staged), sum_type);
}

Value Tile::row_of(int number) const {
  return own_row_ * (shape_.has_matrices() ? code_.target.matrix->rows : run) +
         number * (shape_.rows / down_);
}

Value Tile::column_of(int number) const {
  return own_column_ * (shape_.has_matrices() ? code_.target.matrix->columns : run) +
         number * (shape_.columns / across_);
}

Values Tile::zeros() {
  if (shape_.has_matrices()) return {static_cast<size_t>(down_ * across_), code_.zero_matrix()};
  return {static_cast<size_t>(shape_.side * shape_.side), code_.number(0, sum_type_)};
}

Values Tile::add(const Values &sums, const MatmulOperand &left, const Range &rows,
                 const MatmulOperand &right, const Range &columns, const Range &k_range) {
  Panel a(*this, left, rows, shape_.rows, 0);
  Panel b(*this, right, columns, shape_.columns, panel_elements(shape_, shape_.rows));
  auto fetch = [&](const Value &first) {
    Values own = a.fetch({first, k_range.end});
    return joined(own, b.fetch({first, k_range.end}));
  };
  auto iteration = [&](const Value &first, const Values &carried) {
    code_.barrier();
    b.store(a.store(carried.begin() + std::ssize(sums), first), first);
    code_.barrier();
    Values next = fetch(first + shape_.block_k), before = sublist(carried, 0, std::ssize(sums));
    return joined(shape_.has_matrices() ? multiply_in_matrices(before, a, b)
                                        : multiply_in_registers(before, a, b),
                  next);
  };
  auto all_iterations = [&] {
    return sublist(code_.loop(k_range.first, k_range.end, shape_.block_k,
                              joined(sums, fetch(k_range.first)), iteration),
                   0, std::ssize(sums));
  };
  return code_.branch(k_range.first < k_range.end, all_iterations, [&] { return sums; });
}

Values Tile::multiply_in_registers(const Values &sums, const Panel &left, const Panel &right) {
  int slice_k = shape_.block_k / shape_.slices;
  // The multiply-adds in one iteration of the unrolled loop.
  constexpr int unrolled_fmas = 256;
  int unrolled = std::min(slice_k, unrolled_fmas / (shape_.side * shape_.side));
  return code_.loop(0, slice_k, unrolled, sums, [&](const Value &first, Values totals) {
    Value own_first = first + slice_ * slice_k;
    Value rows = left.index(row_of(0), own_first), columns = right.index(column_of(0), own_first);
    for (int k_index = 0; k_index < unrolled; ++k_index) {
      Values a, b;
      for (int i = 0; i < shape_.side; ++i) {
        a.push_back(panels_.load(
            rows + (k_index * left.pitch + i / run * (shape_.rows / down_) + i % run)));
        b.push_back(panels_.load(
            columns + (k_index * right.pitch + i / run * (shape_.columns / across_) + i % run)));
      }
      for (int i = 0; i < std::ssize(totals); ++i)
        totals[i] = fma(a[i / shape_.side], b[i % shape_.side], totals[i]);
    }
    return totals;
  });
}

Values Tile::multiply_in_matrices(Values sums, const Panel &left, const Panel &right) {
  for (int first = 0; first < shape_.block_k; first += code_.target.matrix->depth) {
    Value k_index = code_.size(first);
    Values b;
    for (int j = 0; j < across_; ++j)
      b.push_back(code_.load_matrix(MatrixUse::right, panels_, right.index(column_of(j), k_index),
                                    right.pitch, right.by_lines));
    for (int i = 0; i < down_; ++i) {
      Value a = code_.load_matrix(MatrixUse::left, panels_, left.index(row_of(i), k_index),
                                  left.pitch, !left.by_lines);
      for (int j = 0; j < across_; ++j)
        sums[i * across_ + j] = code_.add_matrix_product(sums[i * across_ + j], a, b[j]);
    }
  }
  return sums;
}

void Tile::stage(const Values &sums, const Value &slab) {
  for (int i = 0; i < down_; ++i) {
    Value row = row_of(i) - slab;
    code_.when(is_within(row, code_.size(slab_rows_)), [&] {
      Value start = (shape_.has_matrices() ? row : row + slice_ * slab_rows_) * shape_.columns;
      for (int j = 0; j < across_; ++j) {
        Value corner = start + column_of(j);
        if (shape_.has_matrices())
          code_.store_matrix(sums[i * across_ + j], staged_, corner, shape_.columns);
        for (int k = 0; k < (shape_.has_matrices() ? 0 : run * run); ++k)
          staged_.store(corner + (k / run * shape_.columns + k % run),
                        sums[(i * run + k / run) * shape_.side + j * run + k % run]);
      }
    });
  }
}

void Tile::for_each(const Values &sums, const Range &rows, const Range &columns,
                    const std::function<void(const Value &, const Value &, const Value &)> &body) {
  int elements = slab_rows_ * shape_.columns;
  code_.loop(0, shape_.rows, slab_rows_, [&](const Value &slab) {
    code_.barrier();
    stage(sums, slab);
    code_.barrier();
    code_.loop(code_.thread(), elements, shape_.threads, [&](const Value &element) {
      auto [row, column] = split_index(element, shape_.columns);
      row = rows.first + slab + row;
      column = columns.first + column;
      Value is_inside = row < rows.end;
      code_.when(is_inside & (column < columns.end), [&] {
        Value sum = staged_.load(element);
        for (int slice = 1; slice < shape_.slices; ++slice)
          sum = sum + staged_.load(element + slice * elements);
        body(row, column, sum);
      });
    });
  });
}

} // namespace sartor::codegen::gpu
