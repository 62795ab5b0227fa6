// The TableGen classes that op definitions use. tools/opgen turns each op record into its C++
// struct, its C++ and Python builders and its entry in the op reference.
#ifndef SARTOR_SCHEMA
#define SARTOR_SCHEMA

include "mlir/IR/OpBase.td"

def GraphDialect : Dialect {
  let name = "sartor";
}

// Operands. All of an op's operands but its bool and index ones must agree in element type.
class GraphTensor<string elements_> : Type<CPred<"true">> {
  string elements = elements_;
  string arity = "one";
}
def AnyData : GraphTensor<"any">;
def Numbers : GraphTensor<"number">;
def Floats : GraphTensor<"floating">;
def Integers : GraphTensor<"integer">;
def Bools : GraphTensor<"boolean">;
def Indices : GraphTensor<"index">;
// An operand whose element type need not match the others.
def Mixed : GraphTensor<"mixed">;
class Maybe<GraphTensor t> : GraphTensor<t.elements> { let arity = "optional"; }
class Many<GraphTensor t> : GraphTensor<t.elements> { let arity = "many"; }

// Attributes. A default is written in JSON.
class GraphAttr<string kind_> : Attr<CPred<"true">> {
  string kind = kind_;
  bit binds = false;
}
def Flag : GraphAttr<"flag">;
def Int : GraphAttr<"integer">;
def Real : GraphAttr<"real">;
def Text : GraphAttr<"text">;
def IntList : GraphAttr<"integers">;
def AxisSet : GraphAttr<"axes">;
def Size : GraphAttr<"size">;
def SizeList : GraphAttr<"sizes">;
def ElementType : GraphAttr<"dtype">;
// A `ReduceKind`. Only for internal ops: public builders take the name as `Text`.
def Combiner : GraphAttr<"reduce_kind">;
def Elements : GraphAttr<"array">;
// Fresh symbols for data-dependent sizes, which the op binds. The builder creates them: one for
// NewSize, and the first operand's rank plus one for NewSizes.
let binds = true in {
def NewSize : GraphAttr<"size">;
def NewSizes : GraphAttr<"sizes">;
}
class Default<GraphAttr attr, string json> : GraphAttr<attr.kind> { let defaultValue = json; }

// Traits. In addition, MLIR's own Elementwise marks an elementwise op with broadcasting.
class GraphTrait : Trait;
// Has a `decompose` rule, which is all that a back end needs to run it.
def Composite : GraphTrait;
// Only picks and rearranges its operand's elements, in a way that strides may express.
def View : GraphTrait;
// Stays in the graph even where nothing uses it.
def Effect : GraphTrait;
// Has no public builder.
def Internal : GraphTrait;
// Runs as the runtime op of the same name in src/runtime/ops.
def RuntimeOp : GraphTrait;
// Its type rule accepts lists, optionals and unknown ranks, and it does not compute on elements.
def Containers : GraphTrait;
// Draws random numbers from the generator state in its first operand.
def Draws : GraphTrait;
// Has a `gradient` rule. A composite without one takes the gradient of its decomposition.
def OwnGradient : GraphTrait;
// Piecewise constant, so its gradient is zero.
def ZeroGradient : GraphTrait;
// Not differentiable: a gradient through it is an error.
def NoGradient : GraphTrait;
// Its C++ and Python builders are written by hand.
def OwnBuilder : GraphTrait;

class GraphOp<string mnemonic, list<Trait> traits_ = []> : Op<GraphDialect, mnemonic, traits_> {
  let results = (outs Mixed:$result);
  // "own" is an `infer` rule in the family's file; "broadcast" and "compare" are shared.
  string typeRule = "own";
  // If set, the C++ builder takes the attributes that have defaults as a struct of this name.
  string options = "";
}

class Pointwise<string mnemonic, string summary_, list<Trait> traits_ = []>
    : GraphOp<mnemonic, !listconcat([Elementwise], traits_)> {
  let summary = summary_;
  let typeRule = "broadcast";
}

class Unary<string mnemonic, GraphTensor t, string summary_, list<Trait> traits_ = []>
    : Pointwise<mnemonic, summary_, traits_> {
  let arguments = (ins t:$x);
}

class Binary<string mnemonic, GraphTensor t, string summary_, list<Trait> traits_ = []>
    : Pointwise<mnemonic, summary_, traits_> {
  let arguments = (ins t:$x1, t:$x2);
}

#endif
