#include "graph/ir/parsing.h"
#include "npu/tosa/dialect/ir/context.h"
#include "npu/tosa/dialect/text.h"
#include "support/dtype/element.h"

namespace sartor::tosa {
namespace {

class DialectWriter {
public:
  explicit DialectWriter(const Module &module) : module_(normalized(module)) {
    builder_.setInsertionPointToEnd(top_->getBody());
    for (const auto &[name, variable] : module_.variables) add_variable(name, variable);
    add_function();
    in_context("MLIR's tosa dialect refuses the module", [&] {
      throw_diagnostics(context_, [&] { return succeeded(mlir::verify(*top_)); });
    });
  }

  std::string text() {
    std::string text;
    llvm::raw_string_ostream stream(text);
    top_->print(stream,
                mlir::OpPrintingFlags().printGenericOpForm().useLocalScope().enableDebugInfo());
    return text + '\n';
  }

private:
  using Values = std::map<ValueId, mlir::Value>;

  mlir::Type element_type(DType dtype) {
    return context_.element_type(dtype == DType::int64 ? DType::int48 : dtype);
  }

  mlir::Type type_of(const Value &value) {
    if (value.is_shape)
      return mlir::parseType(message("!tosa.shape<", value.shape[0], ">"), &context_);
    return mlir::RankedTensorType::get(value.shape, element_type(value.dtype));
  }

  std::vector<mlir::Type> types_of(const ValueIds &ids) {
    std::vector<mlir::Type> types;
    for (ValueId id : ids) types.push_back(type_of(module_[id]));
    return types;
  }

  mlir::Attribute elements(const Value &value) {
    const Array &data = *value.data;
    if (value.is_shape) return builder_.getIndexTensorAttr(get_elements<int64_t>(data));
    auto type = mlir::cast<mlir::ShapedType>(type_of(value));
    unsigned bits = type.getElementTypeBitWidth();
    if (bits == 8 * dtype_size(value.dtype))
      return mlir::DenseElementsAttr::getFromRawBuffer(
          type, {bytes_of(data).data(), bytes_of(data).size()});
    std::vector<llvm::APInt> numbers;
    for (int64_t number : get_elements<int64_t>(data))
      numbers.emplace_back(bits, number, bits > 1, true);
    return mlir::DenseElementsAttr::get(type, numbers);
  }

  template <typename T>
  mlir::Attribute attribute(const Operator &op, std::string_view name, const T &value) {
    if constexpr (std::is_same_v<T, Ints>) {
      if (name == "perms")
        return builder_.getDenseI32ArrayAttr(std::vector<int32_t>(value.begin(), value.end()));
      return builder_.getDenseI64ArrayAttr(value);
    } else if constexpr (std::is_same_v<T, std::string>) {
      return builder_.getStringAttr(value);
    } else if constexpr (std::is_same_v<T, double>) {
      mlir::Type type = element_type(module_[op.inputs[0]].dtype);
      if (type.isInteger()) return builder_.getIntegerAttr(type, static_cast<int64_t>(value));
      return builder_.getFloatAttr(type, value);
    } else if constexpr (std::is_same_v<T, DType>) {
      return mlir::TypeAttr::get(element_type(value));
    } else if constexpr (std::is_same_v<T, bool>) {
      return builder_.getBoolAttr(value);
    } else if constexpr (std::is_enum_v<T>) {
      return context_.mode(name, names_of(value)[static_cast<size_t>(value) - 1]);
    } else {
      return builder_.getI32IntegerAttr(value);
    }
  }

  std::vector<mlir::Value> use(Values &values, const ValueIds &ids) {
    std::vector<mlir::Value> operands;
    for (ValueId id : ids) {
      if (const Value &value = module_[id]; !values.contains(id)) {
        mlir::OperationState op(unknown_,
                                dialect_name(value.is_shape ? Code::const_shape : Code::constant));
        op.addTypes(type_of(value));
        op.addAttribute("values", elements(value));
        values[id] = builder_.create(op)->getResult(0);
      }
      operands.push_back(values[id]);
    }
    return operands;
  }

  void add_operator(Values &values, const Operator &op) {
    mlir::Location place = op.source_loc.empty()
                               ? unknown_
                               : mlir::NameLoc::get(builder_.getStringAttr(op.source_loc));
    mlir::OperationState state(place, dialect_name(op.code));
    state.addOperands(use(values, op.inputs));
    state.addTypes(types_of(op.outputs));
    for_each_attribute(op, [&](std::string_view name, const auto &value) {
      state.addAttribute(name, attribute(op, name, value));
    });
    for (const Body &body : op.bodies) fill(*state.addRegion(), body, "tosa.yield");
    mlir::Operation *made = builder_.create(state);
    for (size_t i = 0; i < op.outputs.size(); ++i) values[op.outputs[i]] = made->getResult(i);
  }

  void fill(mlir::Region &region, const Body &body, llvm::StringRef terminator) {
    mlir::OpBuilder::InsertionGuard restore_position(builder_);
    mlir::Block *block = builder_.createBlock(&region);
    Values values;
    for (ValueId id : body.inputs) values[id] = block->addArgument(type_of(module_[id]), unknown_);
    for (const Operator &op : body.operators) add_operator(values, op);
    mlir::OperationState end(unknown_, terminator);
    end.addOperands(use(values, body.outputs));
    builder_.create(end);
  }

  void add_variable(const std::string &name, const Value &variable) {
    mlir::OperationState op(unknown_, dialect_name(Code::variable));
    op.addAttribute("sym_name", builder_.getStringAttr(name));
    op.addAttribute("var_shape", builder_.getIndexTensorAttr(variable.shape));
    op.addAttribute("type", mlir::TypeAttr::get(element_type(variable.dtype)));
    if (variable.data) op.addAttribute("initial_value", elements(variable));
    builder_.create(op);
  }

  mlir::Attribute port_names(const std::vector<std::string> &names) {
    std::vector<mlir::Attribute> ports;
    ports.reserve(names.size());
    for (const std::string &name : names)
      ports.push_back(builder_.getDictionaryAttr(
          builder_.getNamedAttr(port_name_attribute, builder_.getStringAttr(name))));
    return builder_.getArrayAttr(ports);
  }

  void add_function() {
    const Body &main = module_.main;
    mlir::OperationState op(unknown_, "func.func");
    op.addAttribute("sym_name", builder_.getStringAttr("main"));
    op.addAttribute("function_type", mlir::TypeAttr::get(builder_.getFunctionType(
                                         types_of(main.inputs), types_of(main.outputs))));
    op.addAttribute("arg_attrs", port_names(module_.input_names));
    op.addAttribute("res_attrs", port_names(module_.output_names));
    fill(*op.addRegion(), main, "func.return");
    builder_.create(op);
  }

  Module module_;
  DialectContext context_;
  mlir::OpBuilder builder_{&context_};
  mlir::Location unknown_ = builder_.getUnknownLoc();
  mlir::OwningOpRef<mlir::ModuleOp> top_ = mlir::ModuleOp::create(unknown_);
};

} // namespace

void verify_in_dialect(const Module &module) { DialectWriter writer(module); }

std::string write_text(const Module &module) { return DialectWriter(module).text(); }

} // namespace sartor::tosa
