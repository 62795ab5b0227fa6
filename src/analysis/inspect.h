// The parts of `inspect` that the tools call separately.
#pragma once

#include "analysis/subject.h"
#include "sartor/analysis.h"

namespace sartor::analysis {

/// The IR after "import", "specialize" or the pass of that name. It generates no code.
std::string ir_after(const std::string &stage, const Subject &subject);
/// Everything but `Inspection::ir`.
Inspection inspect_subject(const Subject &subject, const TargetOptions &target);

} // namespace sartor::analysis
