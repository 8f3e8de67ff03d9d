#include "batch/gridengine/own_paths.h"

#include <sys/auxv.h>

#include <algorithm>

#include "base/environment.h"
#include "base/text.h"
#include "batch/gridengine/job.h"

namespace gputend::batch::gridengine {
namespace {

constexpr int kMostLinks = 40;

bool is_same_file(const Path& one, const Path& other) {
  std::error_code absent;
  return std::filesystem::equivalent(one, other, absent);
}

// The shell's PWD keeps the links that getcwd() resolves.
Path from_working_directory(const Path& path) {
  const Path shown = environment("PWD");
  std::error_code error;
  return shown.is_absolute() && is_same_file(shown, ".") ? shown / path
                                                         : std::filesystem::absolute(path, error);
}

// Follows `started` link by link, to the first directory that has the same `files` as `home`.
Path first_directory_like(const Path& home, const std::vector<Path>& files, Path started) {
  std::error_code no_link;
  for (int links = 0; links < kMostLinks && !no_link; ++links) {
    auto directory = started.lexically_normal().parent_path();
    if (std::ranges::all_of(files,
                            [&](const Path& file) { return is_same_file(directory / file, home / file); }))
      return directory;
    started = started.parent_path() / std::filesystem::read_symlink(started, no_link);
  }
  return home;
}

}  // namespace

Path lasting_path() {
  std::error_code error;
  const auto program = std::filesystem::read_symlink("/proc/self/exe", error);
  const auto name = program.filename();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes the path that it was given in this way
  const Path started = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  return first_directory_like(program.parent_path(), {name, kLauncher}, from_working_directory(started)) /
         name;
}

}  // namespace gputend::batch::gridengine
