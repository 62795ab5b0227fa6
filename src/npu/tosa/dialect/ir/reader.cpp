// The text is parsed without MLIR's verifier, which stops at an op's first error and reports no
// numbers. So nothing here may assume that an op has its attributes or regions.
#include "graph/ir/parsing.h"
#include "npu/tosa/dialect/ir/context.h"
#include "npu/tosa/dialect/text.h"
#include "support/dtype/element.h"
#include "support/io/file_kind.h"
#include "support/io/stored_array.h"

#include <llvm/ADT/StringExtras.h>

namespace sartor::tosa {
namespace {

constexpr std::string_view older_version = "; MLIR from before TOSA 1.0 must be converted again";

template <typename T>
T attribute_of(mlir::Operation &op, std::string_view name) {
  mlir::Attribute given = op.getAttr(name);
  auto typed = mlir::dyn_cast_or_null<T>(given);
  if (!typed)
    fail("expected the attribute ", name, " as TOSA 1.0 has it, got ",
         given ? printed(given).substr(0, 80) : "none", older_version);
  return typed;
}

std::string source_loc_of(mlir::Operation &op) {
  if (auto named = op.getLoc()->findInstanceOf<mlir::NameLoc>()) {
    std::string name = quote(named.getName().strref());
    // A name that Sartor wrote is already a complete source location.
    return named.getName().strref().contains(' ') &&
                   llvm::all_of(named.getName().strref(), llvm::isPrint)
               ? named.getName().str()
               : name;
  }
  auto line = op.getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  return line ? message("line ", line.getLine()) : "an op";
}

class DialectReader {
public:
  Module run(std::string_view text) {
    expect_shallow(text, true);
    mlir::Block top;
    throw_diagnostics(context_, [&] {
      return succeeded(mlir::parseSourceString(std::string(text), &top, {&context_, false}));
    });
    std::vector<mlir::Operation *> functions;
    gather(top, functions);
    auto is_main = [](mlir::Operation *op) {
      return attribute_of<mlir::StringAttr>(*op, "sym_name") == "main";
    };
    auto main =
        functions.size() == 1 ? functions.begin() : std::ranges::find_if(functions, is_main);
    if (main == functions.end())
      fail("expected one function, or one named main, got ", functions.size());
    if ((*main)->getNumRegions() != 1) fail("expected a function with a body, got none");
    module_.main = read_body((*main)->getRegion(0));
    module_.input_names = port_names(**main, "arg_attrs", "input", module_.main.inputs.size());
    module_.output_names = port_names(**main, "res_attrs", "output", module_.main.outputs.size());
    return std::move(module_);
  }

private:
  void gather(mlir::Block &block, std::vector<mlir::Operation *> &functions) {
    for (mlir::Operation &op : block) {
      llvm::StringRef name = op.getName().getStringRef();
      if (name == "func.func") {
        functions.push_back(&op);
      } else if (name == dialect_name(Code::variable)) {
        in_context(source_loc_of(op), [&] { read_variable(op); });
      } else if (name == "builtin.module") {
        for (mlir::Region &region : op.getRegions())
          for (mlir::Block &inner : region) gather(inner, functions);
      } else {
        fail(source_loc_of(op), ": expected a function or a variable, got ", quote(name));
      }
    }
  }

  static std::vector<std::string> port_names(mlir::Operation &function, std::string_view list,
                                             std::string_view kind, size_t count) {
    auto ports = function.getAttrOfType<mlir::ArrayAttr>(list);
    std::vector<std::string> names;
    for (size_t i = 0; i < count; ++i) {
      auto port =
          ports && i < ports.size() ? mlir::dyn_cast<mlir::DictionaryAttr>(ports[i]) : nullptr;
      auto name = port ? port.getAs<mlir::StringAttr>(port_name_attribute) : nullptr;
      names.push_back(name ? name.str() : message(kind, "_", i));
    }
    return names;
  }

  /// An unsigned or a quantised type counts as the signed one with its bits.
  DType dtype_of(mlir::Type type) {
    if (auto quantized = mlir::dyn_cast<mlir::quant::QuantizedType>(type))
      type = quantized.getStorageType();
    if (type.isInteger()) type = mlir::IntegerType::get(&context_, type.getIntOrFloatBitWidth());
    if (type.isIndex()) return DType::int64;
    for (DType dtype : all_dtypes())
      if (context_.element_type(dtype) == type) return dtype;
    fail("expected an element type of TOSA, got ", printed(type));
  }

  Value value_of(mlir::Type type) {
    auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
    if (!tensor || !tensor.hasStaticShape())
      fail("expected a tensor of fixed sizes, as TOSA 1.0 has, got ", printed(type));
    return {dtype_of(tensor.getElementType()), tensor.getShape().vec()};
  }

  Value read_elements(mlir::Operation &op, std::string_view name) {
    auto elements = attribute_of<mlir::ElementsAttr>(op, name);
    Value value = value_of(elements.getShapedType());
    if (auto resource = mlir::dyn_cast<mlir::DenseResourceElementsAttr>(elements)) {
      llvm::ArrayRef<char> bytes = resource.getData();
      if (int64_t size = stored_size(value.dtype, value.shape);
          std::ssize(bytes) != size || is_storage(value.dtype))
        fail("expected ", size, " bytes of a whole type in the resource, got ", bytes.size(),
             " of ", value.dtype);
      value.data = stored_array(value.dtype, value.shape, copy_bytes({bytes.data(), bytes.size()}));
      return value;
    }
    auto dense = attribute_of<mlir::DenseIntOrFPElementsAttr>(op, name);
    ArrayView data(value.data.emplace(Array::empty(value.dtype, value.shape)));
    int64_t index = 0;
    if (!dense.isSplat() && std::ssize(dense.getRawData()) == data.byte_size() &&
        is_native(value.dtype) && value.dtype != DType::boolean)
      std::copy_n(dense.getRawData().data(), data.byte_size(),
                  reinterpret_cast<char *>(data.bytes()));
    else if (is_float(value.dtype))
      for (const llvm::APFloat &number : dense.getValues<llvm::APFloat>())
        set_code(data, index++, number.bitcastToAPInt().getZExtValue());
    else
      for (const llvm::APInt &number : dense.getValues<llvm::APInt>())
        set_element(data, index++, number.getSExtValue());
    return value;
  }

  Ints read_sizes(mlir::Operation &op, std::string_view name) {
    return get_elements<int64_t>(*read_elements(op, name).data);
  }

  void read_variable(mlir::Operation &op) {
    Value variable{dtype_of(attribute_of<mlir::TypeAttr>(op, "type").getValue()),
                   read_sizes(op, "var_shape")};
    if (op.getAttr("initial_value")) {
      Value initial = read_elements(op, "initial_value");
      if (initial.type() != variable.type())
        fail("expected an initial ", variable.type(), ", got ", initial.type());
      variable = initial;
    }
    std::string name = attribute_of<mlir::StringAttr>(op, "sym_name").str();
    if (!module_.variables.emplace(name, variable).second)
      fail("expected a new name, got ", quote(name), " again");
  }

  template <typename T>
  void read_attribute(mlir::Operation &op, std::string_view name, T &value) {
    if ((name == "nan_mode" || name == "local_bound") && !op.getAttr(name)) return;
    if constexpr (std::is_same_v<T, Ints>) {
      auto copy = [&](auto numbers) {
        value.assign(numbers.asArrayRef().begin(), numbers.asArrayRef().end());
      };
      name == "perms" ? copy(attribute_of<mlir::DenseI32ArrayAttr>(op, name))
                      : copy(attribute_of<mlir::DenseI64ArrayAttr>(op, name));
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = attribute_of<mlir::StringAttr>(op, name).str();
    } else if constexpr (std::is_same_v<T, DType>) {
      value = dtype_of(attribute_of<mlir::TypeAttr>(op, name).getValue());
    } else if constexpr (std::is_enum_v<T>) {
      value = T::unknown;
      for (size_t i = 0; i < names_of(value).size(); ++i)
        if (attribute_of<mlir::Attribute>(op, name) == context_.mode(name, names_of(value)[i]))
          value = static_cast<T>(i + 1);
    } else if (auto real = op.getAttrOfType<mlir::FloatAttr>(name);
               real && std::is_same_v<T, double>) {
      value = static_cast<T>(real.getValueAsDouble());
    } else {
      value = static_cast<T>(
          attribute_of<mlir::IntegerAttr>(op, name).getValue().trySExtValue().value_or(INT64_MAX));
    }
  }

  ValueIds use(mlir::ValueRange values) const {
    ValueIds ids;
    for (mlir::Value value : values) {
      if (!ids_.contains(value))
        fail("expected a value that is defined before its use, got a later one");
      ids.push_back(ids_.lookup(value));
    }
    return ids;
  }

  ValueIds define(mlir::ValueRange values) {
    ValueIds ids;
    for (mlir::Value value : values)
      ids.push_back(ids_[value] = module_.add(value_of(value.getType())));
    return ids;
  }

  void read_constant(mlir::Operation &op, bool is_shape) {
    if (op.getNumResults() != 1) fail("expected one result, got ", op.getNumResults());
    if (is_shape) {
      ids_[op.getResult(0)] = module_.add_shape(read_sizes(op, "values"));
      return;
    }
    Value value = read_elements(op, "values");
    if (TensorType type = value_of(op.getResult(0).getType()).type(); type != value.type())
      fail("expected values of ", type, ", got ", value.type());
    ids_[op.getResult(0)] = module_.add(std::move(value));
  }

  static void expect_signed(mlir::Operation &op) {
    for (mlir::Type type : op.getOperandTypes())
      if (auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type)) {
        auto quantized = mlir::dyn_cast<mlir::quant::QuantizedType>(tensor.getElementType());
        if (quantized ? !quantized.isSigned() : tensor.getElementType().isUnsignedInteger())
          fail("expected unsigned operands only for a rescale, got ", printed(type));
      }
  }

  void read_operator(mlir::Operation &op, Body &body) {
    llvm::StringRef name = op.getName().getStringRef();
    const OperatorDef *def = name.consume_front("tosa.") ? find_operator(name.upper()) : nullptr;
    if (!def) fail("expected an operator of TOSA 1.0, got ", quote(op.getName().getStringRef()));
    if (def->code == Code::variable) return read_variable(op);
    if (def->code == Code::constant || def->code == Code::const_shape)
      return read_constant(op, def->code == Code::const_shape);
    if (def->code != Code::rescale) expect_signed(op);
    if (op.getNumOperands() + 1 < def->inputs.size() ||
        (op.getNumOperands() < def->inputs.size() && !def->inputs.back().is_list))
      fail("expected ", def->inputs.size(), " operands for ", def->name, ", got ",
           op.getNumOperands(), older_version);
    Operator made{def->code, use(op.getOperands()), {}, {}, source_loc_of(op)};
    for_each_attribute(made, [&](std::string_view attribute, auto &value) {
      read_attribute(op, attribute, value);
    });
    for (mlir::Region &region : op.getRegions()) made.bodies.push_back(read_body(region));
    // In the short syntax, a branch's bodies capture its inputs and have no arguments.
    if (made.code == Code::cond_if &&
        std::ranges::all_of(made.bodies, [](const Body &branch) { return branch.inputs.empty(); }))
      made.inputs.resize(1);
    made.outputs = define(op.getResults());
    body.operators.push_back(std::move(made));
  }

  Body read_body(mlir::Region &region) {
    if (!region.hasOneBlock() || region.front().empty() ||
        !llvm::is_contained({"tosa.yield", "func.return"},
                            region.front().back().getName().getStringRef()))
      fail("expected one block that ends in a return or a yield, got something else");
    Body body;
    body.inputs = define(region.front().getArguments());
    for (mlir::Operation &op : llvm::drop_end(region.front()))
      in_context(source_loc_of(op), [&] { read_operator(op, body); });
    body.outputs = use(region.front().back().getOperands());
    return body;
  }

  DialectContext context_;
  llvm::DenseMap<mlir::Value, ValueId> ids_;
  Module module_;
};

} // namespace

Module read_text(std::string_view text) {
  return DialectReader().run(without_byte_order_mark(text));
}

} // namespace sartor::tosa
