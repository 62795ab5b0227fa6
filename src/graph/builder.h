// Adds ops to a graph. The generated builders of sartor/ops.h are implemented with these functions.
#pragma once

#include "graph/node.h"

#include <any>
#include <unordered_map>

namespace sartor {

struct BuilderCall {
  const OpDef &def;
  std::vector<std::vector<Operand>> operands;
  std::vector<Attribute> attributes;
  std::vector<Block> regions = {};
  /// Needed where no operand is a tensor.
  std::optional<Graph> graph = {};
  /// The caller's file and line; by default, those of the first operand.
  std::string site = {};
};

/// Converts number and array operands to constants, and builds the op.
std::vector<Tensor> call_builder(const BuilderCall &call);

/// Verifies the op and then adds it, preceded by a `check` op for each requirement on sizes that
/// cannot be proved.
std::vector<Tensor> build(const Graph &graph, const OpDef &def, const OpArgs &args);

using BlockBuilder = std::function<std::vector<Tensor>(const std::vector<Tensor> &)>;
/// Builds a detached ("loose") block, which belongs to no op until `build` takes it as a region.
Block trace_block(const Graph &graph, const std::vector<TensorType> &arguments,
                  const BlockBuilder &fill);

/// Drops a traced block's uses of other values. Call it if no op will take the block.
void discard_block(const Graph &graph, const Block &block);
void discard_loose_blocks(const Graph &graph);

/// A new symbol for a data-dependent size. It is in scope from here to the end of the block.
Dim fresh_symbol(const Graph &graph, bool may_be_negative = false);
/// For an op without regions: fills the attributes that hold its bound symbols with fresh symbols.
void renew_symbols(const Graph &graph, const OpDef &def, OpArgs &args);
/// Brings into scope the symbols that an op with these arguments binds.
void declare_symbols(const Graph &graph, const OpDef &def, const OpArgs &args);

/// Runs `action` with the insertion point just before `node`.
std::vector<Tensor> build_before(const Node &node,
                                 const std::function<std::vector<Tensor>()> &action);

/// Builds a composite's decomposition in a detached block.
Block expand_composite(const Node &node);

std::string describe_site(const std::source_location &site);

/// While this scope exists, new ops of the graph get `source_loc` as their source location, in
/// place of the builder call's file and line.
class SourceLocScope {
public:
  SourceLocScope(const Graph &graph, SourceLoc source_loc);
  SourceLocScope(const SourceLocScope &) = delete;
  SourceLocScope &operator=(const SourceLocScope &) = delete;
  ~SourceLocScope();

  static bool is_open(const Graph &graph);

private:
  Graph graph_;
  SourceLoc outer_;
};

/// The details that `Graph::describe` has set for this function, by port name.
const std::map<std::string, PortDetails> &details_of(const Graph &function);

class KnownValues;
/// Builds the ops that a `deferred` op stands for, on these operands. A `deferred` op is a model
/// whose import waits for a run's inputs.
using Expansion =
    std::function<std::vector<Tensor>(const std::vector<Tensor> &operands, KnownValues &known)>;
/// The expansion of the graph's single `deferred` op, if it has one.
Expansion &expansion_of(const Graph &graph);

/// Importer-specific data about the file that the graph came from. Adding an op clears it.
std::any &source_of(const Graph &graph);

/// The arrays that the graph holds outside its IR.
const std::vector<Array> &large_constants(const Graph &graph);

/// Registers the tensor under `name`, for `Graph::tensor`.
void name_tensor(const std::string &name, const Tensor &tensor);
/// The names of the tensors outside loops and branches, keyed by `id_of`.
using TensorNames = std::unordered_map<const void *, std::vector<std::string>>;
TensorNames names_of(const Graph &graph);

} // namespace sartor
