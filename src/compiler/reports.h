// What a check and a partition say of themselves, as JSON and in files.
#pragma once

#include "sartor/targets.h"

namespace sartor {

std::string json_of(const CheckReport &report);

} // namespace sartor
