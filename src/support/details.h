// Validates and looks up `PortDetails`: the image format, class labels and usual shape of a port. A
// port is a named input or output of a function.
#pragma once

#include "sartor/details.h"
#include "sartor/dim.h"

namespace sartor {

/// By the port's name.
using DetailsByPort = std::map<std::string, PortDetails>;

/// Throws if no port has that name.
const Port &find_port(const std::vector<Port> &ports, std::string_view name);
/// Throws if no port has that name. A port that was not described has empty details.
PortDetails find_details(const DetailsByPort &details, const std::vector<Port> &ports,
                         const std::string &name);
/// Throws if the details do not fit the port's type.
void expect_details(const Port &port, const PortDetails &details);

} // namespace sartor
