// The vocabulary in which ops are defined. tools/opgen turns each record into its C++ struct,
// its C++ and Python builders and its entry in the op reference.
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
// Exempt from agreeing with the others.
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
def Elements : GraphAttr<"array">;
// Fresh symbols for sizes that depend on data, which the op binds. Its builder makes them: one, or
// one more than the first operand has axes.
let binds = true in {
def NewSize : GraphAttr<"size">;
def NewSizes : GraphAttr<"sizes">;
}
class Default<GraphAttr attr, string json> : GraphAttr<attr.kind> { let defaultValue = json; }

// Besides these, MLIR's own Elementwise marks an op on matching elements of broadcast operands.
class GraphTrait : Trait;
// Has a `decompose` rule, which is all that a back end needs to run it.
def Composite : GraphTrait;
// Only picks and rearranges its operand's elements, in a way that strides may express.
def View : GraphTrait;
// Stays in the graph even where nothing uses it.
def Effect : GraphTrait;
// Has no public builder.
def Internal : GraphTrait;
// Runs as the routine of its name in src/runtime/ops.
def RuntimeOp : GraphTrait;
// Its type rule takes lists, optionals and unknown ranks, and it only passes elements on.
def Containers : GraphTrait;
// Draws random numbers from the generator state in its first operand.
def Draws : GraphTrait;
// Has a `gradient` rule. A composite without one takes the gradient of its decomposition.
def OwnGradient : GraphTrait;
// Its results stay the same when its operands change a little.
def ZeroGradient : GraphTrait;
// Hides how its results follow its operands, so that a gradient through it is an error.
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
