// A minimal ELF linker. Kernels are self-contained except for a few external calls, so they need
// only a few kinds of relocation. lld would need files, keeps global state, and would double the
// library's size.
#include "backend/cpu/llvm/machine_code.h"

#include "runtime/device/cpu/kernel_image.h"
#include "support/integer.h"
#include "support/platform/memory.h"

#include <cstring>
#include <elf.h>

namespace sartor::codegen::cpu {
namespace {

constexpr int64_t stub_bytes = 8;

template <typename T>
T read(const void *bytes, uint64_t offset) {
  T value;
  std::memcpy(&value, static_cast<const char *>(bytes) + offset, sizeof(value));
  return value;
}

class Linker {
public:
  explicit Linker(const Target &target) : is_arm_(target.is_arm()) {
    image.bytes.resize(call_table_bytes);
    for (int64_t slot = 0; slot < std::ssize(outside_calls()); ++slot) add_stub(slot * 8);
  }

  /// `object` is LLVM's own output, and so is trusted.
  void add(const std::string &object) {
    auto header = read<Elf64_Ehdr>(object.data(), 0);
    std::vector<Elf64_Shdr> sections(header.e_shnum);
    std::vector<int64_t> placed(header.e_shnum, -1);
    for (size_t i = 0; i < sections.size(); ++i) {
      const Elf64_Shdr &section = sections[i] =
          read<Elf64_Shdr>(object.data(), header.e_shoff + i * sizeof(Elf64_Shdr));
      if (section.sh_type != SHT_PROGBITS || !(section.sh_flags & SHF_ALLOC) ||
          section.sh_size == 0)
        continue;
      placed[i] =
          append(object.data() + section.sh_offset, section.sh_size,
                 std::max<int64_t>(static_cast<int64_t>(section.sh_addralign), cache_line_bytes));
      // The kernel is its object's only function.
      if (section.sh_flags & SHF_EXECINSTR) functions_.push_back(placed[i]);
    }
    for (const Elf64_Shdr &section : sections) {
      if (section.sh_type != SHT_RELA || placed[section.sh_info] < 0) continue;
      const Elf64_Shdr &symbols = sections[section.sh_link];
      const char *names = object.data() + sections[symbols.sh_link].sh_offset;
      for (uint64_t at = 0; at < section.sh_size; at += sizeof(Elf64_Rela)) {
        auto entry = read<Elf64_Rela>(object.data(), section.sh_offset + at);
        auto symbol = read<Elf64_Sym>(object.data(), symbols.sh_offset + ELF64_R_SYM(entry.r_info) *
                                                                             sizeof(Elf64_Sym));
        int64_t address = symbol.st_shndx == SHN_UNDEF
                              ? stub_for(names + symbol.st_name)
                              : placed.at(symbol.st_shndx) + static_cast<int64_t>(symbol.st_value);
        relocate(ELF64_R_TYPE(entry.r_info),
                 placed[section.sh_info] + static_cast<int64_t>(entry.r_offset),
                 address + entry.r_addend);
      }
    }
  }

  void add_entry(const KernelEntry &entry) {
    int64_t function = functions_[entry.object];
    image.kernel_offsets.push_back(entry.table.empty() ? function
                                                       : add_thunk(function, entry.table));
  }

  LinkedImage image;

private:
  int64_t append(const void *bytes, size_t size, int64_t alignment) {
    int64_t start = round_up(std::ssize(image.bytes), alignment);
    image.bytes.resize(start + size);
    std::memcpy(image.bytes.data() + start, bytes, size);
    return start;
  }

  /// A jump through one slot of the call table.
  void add_stub(int64_t slot) {
    constexpr uint64_t x86_jump_indirect = 0xcccc'00000000'25ff;  // jmp *disp32(%rip)
    constexpr uint64_t arm_load_and_branch = 0xd61f0200'58000010; // ldr x16, label; br x16
    int64_t start =
        append(is_arm_ ? &arm_load_and_branch : &x86_jump_indirect, stub_bytes, stub_bytes);
    if (is_arm_)
      set_bits(start, 5, 19, (slot - start) >> 2);
    else
      set_bits(start + 2, 0, 32, slot - (start + 6));
  }

  /// Code that jumps to `function` with the address of a copy of `table`, which follows it, as the
  /// sixth argument.
  int64_t add_thunk(int64_t function, const Ints &table) {
    using Thunk = std::array<uint64_t, 2>;
    constexpr Thunk x86{0xe9'00000009'0d8d4c, 0xcccccccc'00000000}; // lea 9(%rip), %r9; jmp rel32
    constexpr Thunk arm{0x14000000'10000085, 0};                    // adr x5, .+16; b label
    int64_t start = append(is_arm_ ? &arm : &x86, sizeof(Thunk), cache_line_bytes);
    append(table.data(), table.size() * sizeof(int64_t), sizeof(int64_t));
    if (is_arm_)
      relocate(R_AARCH64_JUMP26, start + 4, function);
    else
      relocate(R_X86_64_PC32, start + 8, function - 4);
    return start;
  }

  static int64_t stub_for(std::string_view name) {
    auto call = std::ranges::find(outside_calls(), name, &OutsideCall::name);
    if (call == outside_calls().end())
      fail("internal error: a kernel calls ", name, ", which the runtime does not provide");
    return call_table_bytes + (call - outside_calls().begin()) * stub_bytes;
  }

  void set_bits(int64_t place, int first, int count, int64_t value) {
    uint64_t mask = ((uint64_t{1} << count) - 1) << first;
    auto word = static_cast<uint32_t>((read<uint32_t>(image.bytes.data(), place) & ~mask) |
                                      ((static_cast<uint64_t>(value) << first) & mask));
    std::memcpy(image.bytes.data() + place, &word, sizeof(word));
  }

  /// The image is mapped at the start of a page, so offsets in it serve as addresses.
  void relocate(uint32_t type, int64_t place, int64_t address) {
    auto set_page_offset = [&](int shift) { set_bits(place, 10, 12, (address & 0xfff) >> shift); };
    switch (type) {
    case R_X86_64_PC32:
    case R_X86_64_PLT32: return set_bits(place, 0, 32, address - place);
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26: return set_bits(place, 0, 26, (address - place) >> 2);
    case R_AARCH64_ADR_PREL_PG_HI21:
      set_bits(place, 29, 2, (address >> 12) - (place >> 12));
      return set_bits(place, 5, 19, ((address >> 12) - (place >> 12)) >> 2);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: return set_page_offset(0);
    case R_AARCH64_LDST16_ABS_LO12_NC: return set_page_offset(1);
    case R_AARCH64_LDST32_ABS_LO12_NC: return set_page_offset(2);
    case R_AARCH64_LDST64_ABS_LO12_NC: return set_page_offset(3);
    case R_AARCH64_LDST128_ABS_LO12_NC: return set_page_offset(4);
    default: fail("internal error: a kernel has the unknown relocation ", type);
    }
  }

  bool is_arm_;
  /// The offset of each object's function.
  std::vector<int64_t> functions_;
};

} // namespace

LinkedImage link_kernels(const std::vector<std::string> &objects,
                         const std::vector<KernelEntry> &entries, const Target &target) {
  Linker linker(target);
  for (const std::string &object : objects) linker.add(object);
  for (const KernelEntry &entry : entries) linker.add_entry(entry);
  return std::move(linker.image);
}

} // namespace sartor::codegen::cpu
