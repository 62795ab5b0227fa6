#include "backend/cpu/kernel_set.h"

#include "support/phase_timer.h"

namespace sartor::codegen::cpu {

int KernelSet::add(std::unique_ptr<Code> kernel) {
  KernelSignature signature = signature_of(*kernel);
  auto [found, is_new] = family_numbers_.try_emplace(signature.structure, families_.size());
  if (is_new) families_.push_back({.job = 0, .ops = signature.ops});
  Family &family = families_[found->second];
  if (auto same = std::ranges::find(family.sizes, signature.sizes); same != family.sizes.end())
    return family.numbers[same - family.sizes.begin()];

  if (is_new) {
    submit(family, std::move(kernel));
  } else if (!family.pattern) {
    compiler_.cancel(family.job);
    family.pattern = std::move(kernel);
  }
  family.sizes.push_back(std::move(signature.sizes));
  family.numbers.push_back(static_cast<int>(entries_.size()));
  entries_.push_back({found->second});
  return family.numbers.back();
}

void KernelSet::submit(Family &family, std::unique_ptr<Code> function) {
  if (listing_) family.text = function->text();
  family.job = compiler_.add(std::move(function), family.ops);
}

LinkedImage KernelSet::finish(const Target &target) {
  std::vector<std::string> objects = in_phase("llvm", [&] {
    for (Family &family : families_) {
      if (!family.pattern) continue;
      std::vector<Ints> tables = parameterize(*family.pattern, family.sizes);
      for (size_t i = 0; i < tables.size(); ++i)
        entries_[family.numbers[i]].table = std::move(tables[i]);
      submit(family, std::move(family.pattern));
    }
    return compiler_.finish();
  });
  PhaseTimer timer("link");
  std::vector<std::string> used;
  used.reserve(families_.size());
  for (const Family &family : families_) {
    used.push_back(std::move(objects[family.job]));
    if (listing_) *listing_ += family.text + "\n";
  }
  return link_kernels(used, entries_, target);
}

} // namespace sartor::codegen::cpu
