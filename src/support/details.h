// Checks and finds the details of ports.
#pragma once

#include "sartor/details.h"
#include "sartor/dim.h"

namespace sartor {

using DetailsByPort = std::map<std::string, PortDetails>;

/// Refuses a name that no port has.
const Port &find_port(const std::vector<Port> &ports, std::string_view name);
/// The same. A port that was not described has empty details.
PortDetails find_details(const DetailsByPort &details, const std::vector<Port> &ports,
                         const std::string &name);
/// Refuses details that do not fit the port's type.
void expect_details(const Port &port, const PortDetails &details);

} // namespace sartor
