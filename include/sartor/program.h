#pragma once

#include "sartor/array.h"
#include "sartor/dim.h"

namespace sartor {

class Engine;

/// A compiled graph. It runs at any value of its symbols, and from several threads at once.
class SARTOR_API Program {
public:
  /// Programs come from `compile`.
  explicit Program(std::shared_ptr<Engine> engine) : engine_(std::move(engine)) {}

  /// Gives the outputs in the graph's order, in arrays that the caller owns.
  NamedArrays run(const NamedArrays &inputs) const;

  const std::vector<Port> &inputs() const;
  const std::vector<Port> &outputs() const;
  /// The most threads that one run uses, the caller's included.
  int threads() const;

private:
  std::shared_ptr<Engine> engine_;
};

} // namespace sartor
