#include "import/torch/alias.h"

#include "support/message.h"

namespace sartor::torch {

Alias::Alias(std::shared_ptr<Alias> base, View view, Tensor value)
    : base_(std::move(base)), view_(std::move(view)), value_(std::move(value)),
      writes_(base_->writes_), seen_writes_(*writes_), depth_(base_->depth_ + 1) {
  // Reads and writes recurse along the chain.
  constexpr int max_depth = 2000;
  if (depth_ > max_depth) fail("expected a chain of ", max_depth, " views at most, got more");
}

const Tensor &Alias::read() {
  if (base_ && seen_writes_ != *writes_) value_ = view_.read(base_->read());
  seen_writes_ = *writes_;
  return value_;
}

void Alias::write(const Tensor &value) {
  if (base_)
    base_->write(view_.update(base_->read(), value));
  else
    ++*writes_;
  value_ = value;
  seen_writes_ = *writes_;
}

} // namespace sartor::torch
