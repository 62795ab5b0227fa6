// Includes the C++ API.
#pragma once

#include "sartor/analysis.h"
#include "sartor/array_files.h"
#include "sartor/compile.h"
#include "sartor/delegate.h"
#include "sartor/einsum.h"
#include "sartor/export.h"
#include "sartor/graph.h"
#include "sartor/ops.h"
#include "sartor/pad.h"
#include "sartor/program.h"
#include "sartor/quantize.h"
#include "sartor/ranks.h"
#include "sartor/sizes.h"
#include "sartor/state.h"
#include "sartor/targets.h"
#include "sartor/training.h"
