// Converts op attributes to and from MLIR attributes.
#include "graph/ir/dialect.h"

#include "graph/ops.h"
#include "support/dtype/element.h"
#include "support/dtype/lazy_array.h"
#include "support/message.h"
#include "support/shape/dim_parser.h"

namespace sartor {
namespace {

mlir::Type element_type(mlir::MLIRContext *context, DType dtype) {
  switch (dtype) {
  case DType::boolean: return mlir::IntegerType::get(context, 1);
  case DType::float16: return mlir::Float16Type::get(context);
  case DType::bfloat16: return mlir::BFloat16Type::get(context);
  case DType::float32: return mlir::Float32Type::get(context);
  case DType::float64: return mlir::Float64Type::get(context);
  case DType::complex64: return mlir::ComplexType::get(mlir::Float32Type::get(context));
  case DType::float8_e4m3fn: return mlir::Float8E4M3FNType::get(context);
  case DType::float8_e4m3fnuz: return mlir::Float8E4M3FNUZType::get(context);
  case DType::float8_e5m2: return mlir::Float8E5M2Type::get(context);
  case DType::float8_e5m2fnuz: return mlir::Float8E5M2FNUZType::get(context);
  case DType::float8_e8m0fnu: return mlir::Float8E8M0FNUType::get(context);
  case DType::float6_e2m3fn: return mlir::Float6E2M3FNType::get(context);
  case DType::float6_e3m2fn: return mlir::Float6E3M2FNType::get(context);
  case DType::float4_e2m1fn: return mlir::Float4E2M1FNType::get(context);
  default:
    return mlir::IntegerType::get(context, dtype_bits(dtype),
                                  is_signed_integer(dtype) ? mlir::IntegerType::Signless
                                                           : mlir::IntegerType::Unsigned);
  }
}

/// MLIR gives an element the fewest bytes that hold it.
int64_t inline_size(DType dtype) { return (dtype_bits(dtype) + 7) / 8; }

mlir::Attribute inline_constant(mlir::MLIRContext *context, const Array &array) {
  auto type = mlir::RankedTensorType::get(array.shape(), element_type(context, array.dtype()));
  if (array.dtype() == DType::boolean)
    return mlir::DenseElementsAttr::get(type, llvm::to_vector_of<bool>(get_elements<bool>(array)));
  int64_t size = inline_size(array.dtype());
  std::vector<char> bytes(array.size() * size);
  for (int64_t i = 0; i < array.size(); ++i) {
    uint64_t code = get_code(array, i) & UINT64_MAX >> (64 - dtype_bits(array.dtype()));
    std::memcpy(bytes.data() + i * size, &code, size);
  }
  return mlir::DenseElementsAttr::getFromRawBuffer(type, bytes);
}

Array read_inline_constant(mlir::DenseElementsAttr elements) {
  auto dtype = std::ranges::find(all_dtypes(), elements.getElementType(), [&](DType candidate) {
    return element_type(elements.getContext(), candidate);
  });
  if (dtype == all_dtypes().end()) fail("expected a constant of one of ", join(all_dtypes()));
  Array array = Array::empty(*dtype, elements.getType().getShape().vec());
  int64_t size = inline_size(*dtype);
  for (int64_t i = 0; i < array.size(); ++i) {
    uint64_t code = 0;
    if (*dtype == DType::boolean)
      code = static_cast<uint64_t>(elements.getValues<bool>()[i]);
    else
      std::memcpy(&code, elements.getRawData().data() + (elements.isSplat() ? 0 : i * size), size);
    set_code(array, i, *dtype == DType::int48 ? encode_element(code, *dtype) : code);
  }
  return array;
}

template <typename Kind>
Kind expect(mlir::Attribute attribute, const AttributeDef &def) {
  auto typed = mlir::dyn_cast_if_present<Kind>(attribute);
  if (!typed) fail("the attribute ", def.name, attribute ? " has the wrong kind" : " is missing");
  return typed;
}

} // namespace

mlir::Attribute GraphState::encode(const Attribute &attribute) {
  auto encode_shape = [&](const Shape &shape) {
    mlir::Attribute text = builder.getStringAttr(to_text(shape));
    shapes_.try_emplace(text, shape);
    return text;
  };
  switch (static_cast<AttributeKind>(attribute.index())) {
  case AttributeKind::flag: return builder.getBoolAttr(std::get<bool>(attribute));
  case AttributeKind::integer: return builder.getI64IntegerAttr(std::get<int64_t>(attribute));
  case AttributeKind::real: return builder.getF64FloatAttr(std::get<double>(attribute));
  case AttributeKind::text: return builder.getStringAttr(std::get<std::string>(attribute));
  case AttributeKind::integers: return builder.getDenseI64ArrayAttr(std::get<Ints>(attribute));
  case AttributeKind::axes:
    if (const auto &list = std::get<Axes>(attribute).list)
      return builder.getDenseI64ArrayAttr(*list);
    return builder.getUnitAttr();
  case AttributeKind::size: return encode_shape({std::get<Dim>(attribute)});
  case AttributeKind::sizes: return encode_shape(std::get<Shape>(attribute));
  case AttributeKind::dtype: return builder.getStringAttr(dtype_name(std::get<DType>(attribute)));
  case AttributeKind::reduce_kind:
    return builder.getStringAttr(to_text(std::get<ReduceKind>(attribute)));
  case AttributeKind::array: break;
  }
  const auto &array = std::get<Array>(attribute);
  if (array.size() <= max_inline_elements) return inline_constant(&context, array);
  weights_.push_back(uncomputed(array));
  return builder.getIndexAttr(std::ssize(weights_) - 1);
}

void GraphState::erase(mlir::Operation *op) {
  if (def_of(op) == &ops::Constant::def)
    if (auto index = op->getAttrOfType<mlir::IntegerAttr>("value")) weights_[index.getInt()] = {};
  op->erase();
}

Attribute GraphState::decode(mlir::Attribute attribute, const AttributeDef &def) const {
  auto text = [&] { return attribute ? expect<mlir::StringAttr>(attribute, def).str() : ""; };
  auto integer = [&] {
    return expect<mlir::IntegerAttr>(attribute, def).getValue().getSExtValue();
  };
  auto integers = [&] {
    return expect<mlir::DenseI64ArrayAttr>(attribute, def).asArrayRef().vec();
  };
  auto shape = [&] {
    auto known = shapes_.find(attribute);
    return known == shapes_.end() ? parse_shape(text()) : known->second;
  };
  switch (def.kind) {
  case AttributeKind::flag: return expect<mlir::BoolAttr>(attribute, def).getValue();
  case AttributeKind::integer: return integer();
  case AttributeKind::real: return expect<mlir::FloatAttr>(attribute, def).getValueAsDouble();
  case AttributeKind::text: return text();
  case AttributeKind::integers: return integers();
  case AttributeKind::axes:
    return mlir::isa_and_present<mlir::UnitAttr>(attribute) ? Axes() : Axes(integers());
  case AttributeKind::size:
    if (Shape one = shape(); one.size() == 1) return one[0];
    fail("the attribute ", def.name, " must be one size, got ", shape());
  case AttributeKind::sizes: return shape();
  case AttributeKind::dtype: return parse_dtype(text());
  case AttributeKind::reduce_kind: return parse_reduce_kind(text());
  case AttributeKind::array: break;
  }
  if (auto elements = mlir::dyn_cast_if_present<mlir::DenseElementsAttr>(attribute))
    return read_inline_constant(elements);
  if (integer() < 0 || integer() >= std::ssize(weights_))
    fail("the graph has ", weights_.size(), " large constants, got number ", integer());
  return uncomputed(weights_[integer()]);
}

} // namespace sartor
