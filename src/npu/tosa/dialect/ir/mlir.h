// The MLIR headers that the conversions need, in one place so that they are precompiled once. Ops
// are handled by name, which spares the dialect's own large headers.
#pragma once

#include <mlir/AsmParser/AsmParser.h>
#include <mlir/Dialect/Quant/IR/QuantTypes.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Diagnostics.h>
#include <mlir/IR/DialectResourceBlobManager.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>
