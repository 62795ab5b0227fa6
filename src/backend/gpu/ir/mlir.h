// The MLIR headers of this folder, in one place so that they are precompiled once.
#pragma once

#include "backend/common/ir/mlir.h"

#include <mlir/Dialect/SPIRV/IR/SPIRVDialect.h>
#include <mlir/Dialect/SPIRV/IR/SPIRVOps.h>
