// Adds ops to a graph. The generated builders of sartor/ops.h are implemented with these functions.
// Each op goes at the graph's insertion point: the end of the open block, unless `build_before` or
// a rewrite has moved it.
#pragma once

#include "graph/node.h"

#include <any>
#include <unordered_map>

namespace sartor {

/// An op's arguments, in the order of its schema. Operands may still be numbers or arrays.
struct BuilderCall {
  const OpDef &def;
  std::vector<std::vector<Operand>> operands;
  std::vector<Attribute> attributes;
  std::vector<Block> regions = {};
  /// Needed where no operand is a tensor.
  std::optional<Graph> graph = {};
  /// The caller's "file:line"; by default, that of the first operand. An open `SourceLocScope`
  /// overrides it.
  std::string site = {};
};

/// Converts number and array operands to constants, and builds the op.
std::vector<Tensor> call_builder(const BuilderCall &call);

/// Infers the result types and adds the op, preceded by a `check` op for each requirement on sizes
/// that cannot be proved. Throws if the type rule fails, or an operand or a symbol is out of scope.
std::vector<Tensor> build(const Graph &graph, const OpDef &def, const OpArgs &args);

using BlockBuilder = std::function<std::vector<Tensor>(const std::vector<Tensor> &)>;
/// Builds a detached ("loose") block, which belongs to no op until `build` takes it as a region.
/// `fill` gets the block's arguments, builds its ops and returns its results. The graph owns the
/// block.
Block trace_block(const Graph &graph, const std::vector<TensorType> &arguments,
                  const BlockBuilder &fill);

/// Drops a traced block's uses of other values. Call it if no op will take the block.
void discard_block(const Graph &graph, const Block &block);
/// Calls `discard_block` on every block that no op has taken.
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

/// Builds the decomposition of a node for which `decomposes` holds, in a detached block without
/// arguments that uses the node's operands. The node itself is unchanged.
Block expand_composite(const Node &node);

/// As "file:line", without the file's directory.
std::string describe_site(const std::source_location &site);

/// While this scope exists, new ops of the graph get `source_loc` as their source location, in
/// place of the builder call's file and line.
class SourceLocScope {
public:
  SourceLocScope(const Graph &graph, SourceLoc source_loc);
  SourceLocScope(const SourceLocScope &) = delete;
  SourceLocScope &operator=(const SourceLocScope &) = delete;
  ~SourceLocScope();

  /// Whether a source location is set for the graph's new ops.
  static bool is_open(const Graph &graph);

private:
  Graph graph_;
  SourceLoc outer_;
};

/// The details that `Graph::describe` has set for this function's inputs and outputs, by name.
const std::map<std::string, PortDetails> &details_of(const Graph &function);

class KnownValues;
/// Builds the ops that a `deferred` op stands for, on these operands. A `deferred` op is a model
/// whose import waits for a run's inputs.
using Expansion =
    std::function<std::vector<Tensor>(const std::vector<Tensor> &operands, KnownValues &known)>;
/// The expansion of the graph's single `deferred` op; an empty function if it has none.
Expansion &expansion_of(const Graph &graph);

/// Importer-specific data about the file that the graph came from. Adding an op clears it.
std::any &source_of(const Graph &graph);

/// The arrays that the graph holds outside its IR.
const std::vector<Array> &large_constants(const Graph &graph);

/// Registers the tensor under `name`, for `Graph::tensor`. Does nothing if the name is taken.
void name_tensor(const std::string &name, const Tensor &tensor);
/// The names of the tensors outside loops and branches, keyed by `id_of`.
using TensorNames = std::unordered_map<const void *, std::vector<std::string>>;
TensorNames names_of(const Graph &graph);

} // namespace sartor
