#include "store/database_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/file_lock.h"
#include "base/time.h"
#include "store/sqlite.h"

namespace gputend {
namespace {

ino_t inode_of(const Path& file) {
  struct stat status{};
  return ::stat(file.c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace

DatabaseFile::DatabaseFile(Path path, void (*prepare)(sql::Database&))
    : file_(std::move(path)), prepare_(prepare) {}
DatabaseFile::DatabaseFile(DatabaseFile&&) noexcept = default;
DatabaseFile& DatabaseFile::operator=(DatabaseFile&&) noexcept = default;
DatabaseFile::~DatabaseFile() = default;

Result<> DatabaseFile::lock() {
  if (lock_) return {};
  std::error_code ignored;
  std::filesystem::create_directories(file_.parent_path(), ignored);
  auto lock = lock_file(file_.string() + ".lock", Clock::now());
  if (!lock && lock.error().code == EWOULDBLOCK)
    return fail("cannot use {}: another agent is using it", file_.string());
  if (lock) lock_ = std::move(*lock);
  return {};
}

void DatabaseFile::open() {
  // Whoever can read these files can lock them against the agent. SQLite gives its logs the database's mode.
  static_cast<void>(Fd(::open(file_.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0600)));
  for (const char* suffix : {"", "-wal", "-shm"}) ::chmod((file_.string() + suffix).c_str(), 0600);
  database_ = std::make_unique<sql::Database>(file_, /*writable=*/true);
  inode_ = inode_of(file_);
  prepare_(*database_);
  // A commit reaches the kernel at once, so it survives the agent, without waiting for the disk.
  database_->script(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 256; "
      "PRAGMA journal_size_limit = 4194304");
}

bool DatabaseFile::keep_aside() {
  const auto aside = fmt::format("{}.corrupt-{}", file_.string(), wall_now().time_since_epoch().count());
  if (std::rename(file_.c_str(), aside.c_str()) != 0) return false;
  for (const std::string suffix : {"-wal", "-shm"}) {
    static_cast<void>(std::rename((file_.string() + suffix).c_str(), (aside + suffix).c_str()));
  }
  kept_aside_ = aside;
  return true;
}

Result<> DatabaseFile::use(std::string_view verb,
                           const std::function<void(sql::Database&, bool reopened)>& work) {
  // Writes to a file that has been removed succeed, and are lost.
  if (database_ && inode_of(file_) != inode_) {
    database_.reset();
    lock_ = {};
  }
  GPUTEND_TRY(lock());
  for (bool first_try = true;; first_try = false) {
    try {
      const bool closed = !database_;
      if (closed) open();
      work(*database_, closed);
      return {};
    } catch (const sql::Exception& error) {
      database_.reset();
      if (!error.corrupt || !first_try || !keep_aside())
        return fail("cannot {} {}: {}", verb, file_.string(), error.what());
    }
  }
}

}  // namespace gputend
