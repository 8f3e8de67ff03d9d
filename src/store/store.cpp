#include "store/store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/text.h"
#include "store/schema.h"

namespace gputend {

namespace {

Path public_copy_of(const Path& file) { return file.string() + ".copy"; }

}  // namespace

Store::Store(Path file) : file_(std::move(file), schema::migrate) {}

Result<StoredState> Store::load() {
  StoredState record;
  const auto loaded = file_.use("open", [&](sql::Database& database, bool /*reopened*/) {
    record = schema::read(database);
    written_history_ = record.history;
  });
  if (loaded) return record;
  // What cannot be written may still be read.
  auto state = read_only(file_.path());
  if (state || !contains(state.error().message, "lock")) return state;
  // Another process may have locked the database. Its locks do not extend to a copy of the files, and no
  // other agent is writing them.
  const Path copy = file_.path().string() + ".unlocked";
  std::error_code error;
  std::filesystem::remove_all(copy, error);
  if (::mkdir(copy.c_str(), 0700) != 0) return state;
  std::filesystem::copy_file(file_.path(), copy / "db", error);
  if (const Path log = file_.path().string() + "-wal"; !error && present(log))
    std::filesystem::copy_file(log, copy / "db-wal", error);
  if (auto copied = error ? state : read_only(copy / "db")) state = std::move(copied);
  std::filesystem::remove_all(copy, error);
  return state;
}

Result<> Store::save(const StoredState& record) {
  return file_.use("write", [&](sql::Database& database, bool reopened) {
    if (reopened) written_history_.reset();
    database.script("BEGIN IMMEDIATE");
    schema::write(database, record);
    schema::write_history(database, record.history, written_history_);
    database.script("COMMIT");
    written_history_ = record.history;
    // Better no copy than an old one.
    if (!replace_file(public_copy_of(file_.path()), database.image()))
      ::unlink(public_copy_of(file_.path()).c_str());
    database.script("PRAGMA shrink_memory");  // Making the copy has read every page into SQLite's cache.
  });
}

void Store::sync() {
  const Fd log(::open((file_.path().string() + "-wal").c_str(), O_RDONLY | O_CLOEXEC));
  ::fdatasync(log.get());
}

Result<StoredState> Store::read_only(const Path& file) {
  if (!present(file) && errno != EACCES) return StoredState{};
  try {
    const bool closed = ::access(file.c_str(), R_OK) != 0 && present(public_copy_of(file));
    // An earlier format is migrated in memory, so that the file stays as its agent wants it.
    auto database = sql::Database(closed ? public_copy_of(file) : file, /*writable=*/false).copy();
    schema::migrate(database);
    return schema::read(database);
  } catch (const sql::Exception& error) {
    return fail("cannot read {}: {}", file.string(), error.what());
  }
}

}  // namespace gputend
