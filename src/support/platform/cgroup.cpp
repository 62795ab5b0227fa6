#include "support/platform/cgroup.h"

#include "support/integer.h"

#include <fstream>
#include <sstream>

namespace sartor {
namespace {

namespace fs = std::filesystem;

struct CgroupMount {
  /// The group that appears at `folder`. In a container it may be the container's own.
  fs::path group, folder;
};

bool lists_controller(const std::string &list, const std::string &controller) {
  return ("," + list + ",").find("," + controller + ",") != std::string::npos;
}

/// The mounts of a version 1 controller, or for an empty name those of version 2.
std::vector<CgroupMount> cgroup_mounts(const fs::path &root, const std::string &controller) {
  std::vector<CgroupMount> mounts;
  std::ifstream table(root / "proc/self/mountinfo");
  // Each line is "id parent device root folder options... - type source options".
  for (std::string line; std::getline(table, line);) {
    std::istringstream fields(line);
    std::string skipped, group, folder, type, options;
    fields >> skipped >> skipped >> skipped >> group >> folder;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> skipped >> options;
    // systemd's group names may hold backslashes, which this table escapes.
    for (size_t at = 0; (at = group.find("\\134", at)) != std::string::npos;) group.erase(++at, 3);
    if (controller.empty() ? type == "cgroup2"
                           : type == "cgroup" && lists_controller(options, controller))
      mounts.push_back({group, root / fs::path(folder).relative_path()});
  }
  return mounts;
}

/// The folders of the process's groups for `controller`, and of their visible ancestors.
std::vector<fs::path> cgroup_folders(const fs::path &root, const std::string &controller) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is "id:controllers:path"; version 2 lists no controllers.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    if (!controllers.empty() && !lists_controller(controllers, controller)) continue;
    std::vector<CgroupMount> mounts = cgroup_mounts(root, controllers.empty() ? "" : controller);
    if (mounts.empty()) mounts.push_back({"/", root / "sys/fs/cgroup" / controllers});
    for (const CgroupMount &mount : mounts) {
      fs::path group = fs::path(path).lexically_relative(mount.group);
      if (group.empty() || *group.begin() == "..") continue;
      for (; !group.empty(); group = group.parent_path()) folders.push_back(mount.folder / group);
      folders.push_back(mount.folder);
    }
  }
  return folders;
}

/// For no limit, version 2 writes "max", which reads as 0, and version 1 writes -1 or a huge
/// number.
std::optional<int64_t> tightest_limit(const std::vector<fs::path> &folders,
                                      int64_t (*limit_in)(const fs::path &)) {
  std::optional<int64_t> tightest;
  for (const fs::path &folder : folders)
    if (int64_t limit = limit_in(folder); limit > 0 && limit < int64_t{1} << 62)
      tightest = std::min(limit, tightest.value_or(limit));
  return tightest;
}

int64_t cpu_limit_in(const fs::path &group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream file(group / "cpu.max"); file) {
    file >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::min<int64_t>(ceil_divide(quota, period), 1 << 20) : 0;
}

int64_t memory_limit_in(const fs::path &group) {
  int64_t limit = 0;
  if (std::ifstream file(group / "memory.max"); file) return file >> limit ? limit : 0;
  // This figure of version 1 also covers the ancestors that a container cannot see.
  std::ifstream statistics(group / "memory.stat");
  for (std::string name; statistics >> name >> limit;)
    if (name == "hierarchical_memory_limit") return limit;
  return std::ifstream(group / "memory.limit_in_bytes") >> limit ? limit : 0;
}

} // namespace

std::optional<int> cgroup_cpu_limit(const fs::path &root) {
  return tightest_limit(cgroup_folders(root, "cpu"), cpu_limit_in);
}

std::optional<int64_t> cgroup_memory_limit(const fs::path &root) {
  return tightest_limit(cgroup_folders(root, "memory"), memory_limit_in);
}

} // namespace sartor
