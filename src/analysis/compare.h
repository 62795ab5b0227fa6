// The form of `compare` that the tools need beyond sartor/analysis.h.
#pragma once

#include "analysis/subject.h"
#include "sartor/analysis.h"

namespace sartor::analysis {

/// `expected` and `tolerance` are those of `CompareOptions`. Errors name the arrays as
/// `expected_name`.
CompareReport compare_subject(const Subject &subject, const std::optional<NamedArrays> &expected,
                              const std::string &expected_name, std::optional<double> tolerance);

} // namespace sartor::analysis
