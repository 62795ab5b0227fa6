// The MLIR headers that the dialect needs, in one place so that they are precompiled once.
#pragma once

#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Diagnostics.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/IR/ExtensibleDialect.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>
