// The table of GEMM micro-kernels. An entry holds all that depends on the operands' types or on the
// instruction set, so that the loop nests depend on neither. See contraction.h for data, weights,
// panels, k indices and K slices.
#pragma once

#include "backend/cpu/code.h"

namespace sartor::codegen::cpu {

class Kernel;
class PackedData;
class PackedWeights;
struct Contraction;
struct Tiling;
struct WholeTileOperands;

enum class WeightFormat : uint8_t {
  /// The stored values are multiplied as they are.
  dense,
  /// Floats that must be dequantised first; see compressed_weights.h.
  compressed,
  /// Float32 that is rounded to 16 bits when it is packed. The data is packed and rounded too.
  rounded,
  /// Integers, for a micro-kernel that packs the data as well. They are dense for integer data, and
  /// compressed for float32 data, which is rounded to int8.
  with_packed_data,
};

struct GemmProblem {
  /// The type of the left operand in memory, and the type of the sums.
  DType data, accumulator;
  WeightFormat weights = WeightFormat::dense;
};

/// The constraints under which `TileShape::fitted` chooses MR and NR.
struct TileLimits {
  /// Registers needed besides the accumulators and one row of weights: the broadcast data and
  /// temporaries.
  int64_t spare_registers = 2;
  /// Registers that GEMV needs for each vector of NR.
  int64_t gemv_registers = 1;
};

/// How a micro-kernel that rounds its operands cuts K, over all taps, into slices.
struct KSlices {
  /// The number of slices.
  Dim count;
  /// The k indices in a slice, and the rows of NR lanes that it takes in a packed panel.
  int64_t k, panel_rows;
};

/// The further functions of a micro-kernel that packs the data as well as the weights.
struct DataPacking {
  /// The type of the operands that are multiplied.
  DType dtype;
  /// With a smaller K or N, packing the data costs more than it saves.
  int64_t min_size;
  /// `k` counts elements, over all taps.
  KSlices (*slices)(const Dim &k);
  /// Reserves scratch for one panel of weights that are not constant.
  std::unique_ptr<PackedWeights> (*reserve)(Kernel &, const Contraction &, const Tiling &);
  /// Reserves scratch for a block of packed rows. The weights come from `reserve` or
  /// `Microkernel::pack`. Null for a `WholeTile`, whose fields describe the data's layout.
  std::unique_ptr<PackedData> (*pack_data)(Kernel &, const Contraction &, const Tiling &,
                                           const PackedWeights &);
};

/// A tile of fixed shape, for an instruction that multiplies matrices; see whole_tiles/.
struct WholeTile {
  int mr, vectors;
  /// The elements of K that one iteration of the K loop covers.
  int step;
  /// The elements of K that are contiguous in a packed row of data, and in a column of weights.
  int data_run, weight_run;
  /// The assumed speed relative to float32, for choosing between this and Winograd.
  double gain = 1;
  void (*multiply)(const WholeTileOperands &);
};

struct Microkernel {
  /// The types of the left operand and of the sums. If absent, any one type serves for both.
  std::optional<DType> data = {}, accumulator = {};
  WeightFormat weights = WeightFormat::dense;
  Features needs = {};
  /// KR: the elements of K that one k index covers. Together they fill one accumulator lane.
  int kr = 1;
  TileLimits limits = {};

  /// Adds constant weights to the kernel, as panels of NR columns.
  std::unique_ptr<PackedWeights> (*pack)(Kernel &, const Contraction &, const Tiling &);
  /// Emits the register tile's update of one accumulator at one k index. Each lane of `data` and
  /// of `weights` holds KR elements.
  Value (*multiply_add)(const Value &sums, const Value &data, const Value &weights) = nullptr;
  /// Emits one contiguous row times a panel from `pack`, and returns the NR sums. If null, a GEMV
  /// runs as a register tile of one row.
  Values (*gemv)(const PackedWeights &, const Pointer &panel, const Value &first_column,
                 const Pointer &row) = nullptr;
  /// Whether `multiply_add` sums each adjacent pair of products in int16, with saturation.
  bool saturates = false;
  /// Set only if the data is packed: for the formats `rounded` and `with_packed_data`.
  std::optional<DataPacking> packing = {};
  /// Takes the place of `multiply_add` and `limits`, and needs `packing`.
  std::optional<WholeTile> whole_tile = {};

  /// Whether to call `Code::free_vector_registers` before a tile. These kernels run beside
  /// quantisation code, whose constants LLVM would otherwise keep in registers.
  bool frees_registers() const { return kr > 1 || weights != WeightFormat::dense; }
};

/// The fastest entry that fits the problem and whose features the target has. Throws if there is
/// none.
const Microkernel &select_microkernel(const GemmProblem &problem, const Target &target);
/// The entry that multiplies `Target::bytes` by int8, or null if the target has none.
const Microkernel *byte_microkernel(const Target &target);
/// The entry that rounds float32 operands to 16 bits, or null if the target has none, or if K or N
/// is known to be below its `DataPacking::min_size`.
const Microkernel *rounding_microkernel(const Dim &k, const Dim &columns, const Target &target);
/// Likewise for the entry that packs `data` as integers, and multiplies it by constant weights.
const Microkernel *packing_microkernel(DType data, const Dim &k, const Dim &columns,
                                       const Target &target);

} // namespace sartor::codegen::cpu
