#include "store/job_store.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "store/columns.h"

namespace gputend {
namespace {

// A released entry is never edited.
constexpr std::array kJobMigrations = {
    R"(
-- A job names its devices by their ids here, with spaces between them, since most jobs have the same few.
CREATE TABLE devices (
  id INTEGER PRIMARY KEY, gpu_index INTEGER NOT NULL, uuid TEXT NOT NULL, model TEXT NOT NULL, partition TEXT NOT NULL,
  UNIQUE (gpu_index, uuid, model, partition));
-- Throttling is stored as words of the form reason=seconds.
CREATE TABLE jobs (
  number INTEGER PRIMARY KEY, kind TEXT NOT NULL, id TEXT NOT NULL, user TEXT NOT NULL, queue TEXT NOT NULL,
  state TEXT NOT NULL, exit_status INTEGER, start INTEGER NOT NULL, last_seen INTEGER NOT NULL,
  saw_end INTEGER NOT NULL, held_seconds REAL NOT NULL, unknown_seconds REAL NOT NULL, gpu_seconds REAL NOT NULL,
  measured_seconds REAL NOT NULL, busy_seconds REAL NOT NULL, peak_memory_bytes REAL, energy_joules REAL,
  throttled TEXT NOT NULL, shared INTEGER NOT NULL, devices TEXT NOT NULL);
CREATE INDEX running_jobs ON jobs (number) WHERE state = 'running';
CREATE TABLE faults (
  job INTEGER NOT NULL, place INTEGER NOT NULL, time INTEGER NOT NULL, gpu_index INTEGER NOT NULL, rule TEXT NOT NULL,
  subject TEXT NOT NULL, severity TEXT NOT NULL, detail TEXT NOT NULL, injected INTEGER NOT NULL,
  PRIMARY KEY (job, place)) WITHOUT ROWID;
CREATE TRIGGER drop_faults AFTER DELETE ON jobs BEGIN DELETE FROM faults WHERE job = OLD.number; END;
)",
};

// SQLite would otherwise keep 2 MiB of pages in the agent's memory.
constexpr const char* kSmallCache = "PRAGMA cache_size = 8";

void prepare_job_database(sql::Database& database) {
  database.script(kSmallCache);
  database.migrate(kJobMigrations);
}

std::map<Throttle, double> read_throttling(const std::string& words) {
  std::map<Throttle, double> seconds;
  for (auto word : split(words, ' ')) {
    const auto reason = sql::named<Throttle>(std::string(take(word, "=")));
    seconds[reason] = sql::required(parse_real(word));
  }
  return seconds;
}

// `selection` is what follows WHERE.
std::vector<JobRecord> read_jobs(sql::Database& database, const std::string& selection,
                                 const std::vector<sql::Parameter>& parameters = {}) {
  using sql::named, sql::required, sql::time_of;
  std::map<std::int64_t, JobDevice> devices;
  database.run("SELECT * FROM devices", {}, [&](sql::Row row) {
    auto& device = devices[required(row.integer())];
    device = {required(row.integer<int>()), row.text(), row.text(), row.text()};
  });
  std::vector<JobRecord> jobs;
  database.run("SELECT * FROM jobs WHERE " + selection, parameters, [&](sql::Row row) {
    auto& job = jobs.emplace_back(JobRecord{.number = required(row.integer()),
                                            .kind = named<JobKind>(row.text()),
                                            .id = row.text(),
                                            .user = row.text(),
                                            .queue = row.text(),
                                            .state = named<JobState>(row.text()),
                                            .exit_status = row.integer<int>(),
                                            .start = time_of(required(row.integer())),
                                            .last_seen = time_of(required(row.integer())),
                                            .saw_end = row.flag(),
                                            .held_seconds = required(row.real()),
                                            .unknown_seconds = required(row.real()),
                                            .gpu_seconds = required(row.real()),
                                            .measured_seconds = required(row.real()),
                                            .busy_seconds = required(row.real()),
                                            .peak_memory_bytes = row.real(),
                                            .energy_joules = row.real(),
                                            .throttled_seconds = read_throttling(row.text()),
                                            .shared = row.flag()});
    const auto ids = row.text();
    for (const auto id : split(ids, ' '))
      job.devices.push_back(devices[required(parse_integer<std::int64_t>(id))]);
    database.run(
        "SELECT time, gpu_index, rule, subject, severity, detail, injected FROM faults WHERE job = ? ORDER "
        "BY place",
        {job.number}, [&](sql::Row fault) {
          job.faults.push_back({time_of(required(fault.integer())), required(fault.integer<int>()),
                                fault.text(), fault.text(), named<Health>(fault.text()), fault.text(),
                                fault.flag()});
        });
  });
  return jobs;
}

std::int64_t id_of(sql::Database& database, const JobDevice& device) {
  const std::vector<sql::Parameter> values = {device.gpu, device.uuid, device.model, device.partition};
  const auto id = database.number(
      "SELECT id FROM devices WHERE (gpu_index, uuid, model, partition) = (?, ?, ?, ?)", values);
  if (id != 0) return id;
  database.run("INSERT INTO devices VALUES (NULL, ?, ?, ?, ?)", values);
  return database.number("SELECT last_insert_rowid()");
}

void write_job(sql::Database& database, const JobRecord& job) {
  using sql::seconds_of;
  std::string devices;
  for (const auto& device : job.devices) devices += fmt::format("{} ", id_of(database, device));
  std::string throttled;
  for (const auto& [reason, seconds] : job.throttled_seconds)
    throttled += fmt::format("{}={:.10g} ", name_of(reason), seconds);
  database.run("DELETE FROM jobs WHERE number = ?", {job.number});
  database.run("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               {job.number,
                name_of(job.kind),
                job.id,
                job.user,
                job.queue,
                name_of(job.state),
                job.exit_status,
                seconds_of(job.start),
                seconds_of(job.last_seen),
                job.saw_end,
                job.held_seconds,
                job.unknown_seconds,
                job.gpu_seconds,
                job.measured_seconds,
                job.busy_seconds,
                job.peak_memory_bytes,
                job.energy_joules,
                trim(throttled),
                job.shared,
                trim(devices)});
  for (int place = 0; const auto& fault : job.faults) {
    database.run("INSERT INTO faults VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                 {job.number, place++, seconds_of(fault.time), fault.gpu, fault.rule, fault.subject,
                  name_of(fault.severity), fault.detail, fault.injected});
  }
}

// A long job began many records ago, and its record is wanted most when it ends. So those that go first are
// the ones that ended first.
void drop_oldest_jobs(sql::Database& database, const JobStore::Limits& limits, bool count_due) {
  const auto bytes = [&] {
    return (database.number("PRAGMA page_count") - database.number("PRAGMA freelist_count")) *
           database.number("PRAGMA page_size");
  };
  const auto count = [&] { return database.number("SELECT count(*) FROM jobs"); };
  const auto drop = [&](std::int64_t how_many) {
    database.run(
        "DELETE FROM jobs WHERE number IN (SELECT number FROM jobs WHERE state != 'running' "
        "ORDER BY last_seen, number LIMIT max(?, 0))",
        {how_many});
    return database.number("SELECT changes()") > 0;
  };
  if (count_due) drop(count() - limits.records);
  while (bytes() > limits.bytes && drop(1 + (count() / 100))) continue;
}

}  // namespace

JobStore::JobStore(Path file, Limits limits)
    : file_(std::move(file), prepare_job_database), limits_(limits) {}

Result<JobStore::Remembered> JobStore::load() {
  Remembered remembered;
  if (!present(path())) return remembered;
  GPUTEND_TRY(file_.use("open", [&](sql::Database& database, bool /*reopened*/) {
    remembered = {read_jobs(database, "state = 'running'"), database.number("SELECT max(number) FROM jobs")};
  }));
  return remembered;
}

Result<> JobStore::save(const std::vector<JobRecord>& records) {
  return file_.use("write", [&](sql::Database& database, bool /*reopened*/) {
    database.script("BEGIN IMMEDIATE");
    for (const auto& record : records) write_job(database, record);
    // Counting the records reads them all, so it is done once for each hundredth of the limit.
    const auto last = database.number("SELECT max(number) FROM jobs");
    const bool count_due = last > limits_.records && last - counted_at_ >= limits_.records / 100;
    if (count_due) counted_at_ = last;
    drop_oldest_jobs(database, limits_, count_due);
    database.script("COMMIT");
  });
}

Result<std::vector<JobRecord>> JobStore::find(const Path& file, const JobQuery& query) {
  if (::access(file.c_str(), R_OK) != 0 && errno != ENOENT)
    return fail_system(errno, "cannot read {}", file.string());
  if (!present(file)) return std::vector<JobRecord>();
  try {
    sql::Database database(file, /*writable=*/false);
    database.script(kSmallCache);
    database.script("BEGIN");
    if (database.format(kJobMigrations) == 0) return std::vector<JobRecord>();
    return read_jobs(
        database,
        "(?1 IN ('', id) OR (?6 != '' AND instr(id, ?6) = 1)) AND ?2 IN ('', user) AND "
        "last_seen >= ?3 AND number < ?4 ORDER BY number DESC LIMIT ?5",
        {query.id, query.user, sql::seconds_of(query.since), query.before, query.limit, query.task_prefix()});
  } catch (const sql::Exception& error) {
    return fail("cannot read {}: {}", file.string(), error.what());
  }
}

}  // namespace gputend
