// JSON and file output for the reports of `check_graph` and `partition_graph`.
#pragma once

#include "sartor/targets.h"

namespace sartor {

std::string json_of(const CheckReport &report);

} // namespace sartor
