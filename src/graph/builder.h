// Adds ops to a graph. The generated builders of sartor/ops.h come through here.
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

/// Turns numbers and arrays into constants, and builds the op.
std::vector<Tensor> call_builder(const BuilderCall &call);

/// Verifies the op, and only then adds it, after a `check` for each requirement that is left open.
std::vector<Tensor> build(const Graph &graph, const OpDef &def, const OpArgs &args);

using BlockBuilder = std::function<std::vector<Tensor>(const std::vector<Tensor> &)>;
/// Builds a block that belongs to no op, until `build` takes it as a region.
Block trace_block(const Graph &graph, const std::vector<TensorType> &arguments,
                  const BlockBuilder &fill);

/// Lets go of what a traced block uses, where no op will take it.
void discard_block(const Graph &graph, const Block &block);
void discard_loose_blocks(const Graph &graph);

/// A symbol for a size that depends on data, which may be used from here to the end of the block.
Dim fresh_symbol(const Graph &graph, bool may_be_negative = false);
/// Puts fresh symbols in the attributes through which an op without regions binds them.
void renew_symbols(const Graph &graph, const OpDef &def, OpArgs &args);
/// Lets the ops from here on use the symbols that an op with these arguments binds.
void declare_symbols(const Graph &graph, const OpDef &def, const OpArgs &args);

/// Runs `action`, whose ops go just before `node`.
std::vector<Tensor> build_before(const Node &node,
                                 const std::function<std::vector<Tensor>()> &action);

/// What a composite decomposes into, built in a block that is part of no op.
Block expand_composite(const Node &node);

std::string describe_site(const std::source_location &site);

/// While it lives, new ops of the graph take this origin, and not their caller's file and line.
class SourceLocScope {
public:
  SourceLocScope(const Graph &graph, std::string source_loc);
  SourceLocScope(const SourceLocScope &) = delete;
  SourceLocScope &operator=(const SourceLocScope &) = delete;
  ~SourceLocScope();

  static bool is_open(const Graph &graph);

private:
  Graph graph_;
  std::string outer_;
};

/// What `Graph::describe` has noted for this function, by the port's name.
const std::map<std::string, PortDetails> &details_of(const Graph &function);

class KnownValues;
/// Builds what a `deferred` op stands for, on these operands.
using Expansion =
    std::function<std::vector<Tensor>(const std::vector<Tensor> &operands, KnownValues &known)>;
/// That of the graph's one `deferred` op, if it has one.
Expansion &expansion_of(const Graph &graph);

/// What an importer keeps of the file that the graph came from. Adding an op drops it.
std::any &source_of(const Graph &graph);

/// The arrays that the graph holds outside its IR.
const std::vector<Array> &large_constants(const Graph &graph);

/// Lets `Graph::tensor` find the tensor.
void name_tensor(const std::string &name, const Tensor &tensor);
/// By `id_of`, for the tensors outside loops and branches.
using TensorNames = std::unordered_map<const void *, std::vector<std::string>>;
TensorNames names_of(const Graph &graph);

} // namespace sartor
