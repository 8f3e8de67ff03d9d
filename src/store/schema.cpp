#include "store/schema.h"

namespace gputend::schema {
namespace {

// Entry N takes version N to N + 1. A released entry is never edited.
constexpr std::array kMigrations = {
    R"(
CREATE TABLE node (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE slots (
  pci TEXT PRIMARY KEY, gpu_index INTEGER NOT NULL, boot_id TEXT NOT NULL, vendor TEXT NOT NULL,
  uuid TEXT NOT NULL, model TEXT NOT NULL, serial TEXT NOT NULL, numa INTEGER, memory_bytes INTEGER);
CREATE TABLE partitions (pci TEXT NOT NULL, id TEXT NOT NULL);
-- An owner is a GPU's UUID, its PCI address where it has none, or a vendor for a fault of the driver.
CREATE TABLE faults (
  owner TEXT NOT NULL, rule TEXT NOT NULL, subject TEXT NOT NULL, injected INTEGER NOT NULL,
  severity TEXT NOT NULL, action TEXT NOT NULL, detail TEXT NOT NULL, since INTEGER NOT NULL, evidence REAL NOT NULL);
CREATE TABLE acknowledgements (owner TEXT NOT NULL, rule TEXT NOT NULL, subject TEXT NOT NULL, evidence REAL NOT NULL);
CREATE TABLE drills (owner TEXT PRIMARY KEY, xid INTEGER, temperature REAL, lost INTEGER NOT NULL, hang INTEGER NOT NULL);
CREATE TABLE drill_ecc (owner TEXT NOT NULL, block TEXT NOT NULL, errors INTEGER NOT NULL);
)",
};

std::size_t version_of(sql::Database& database) {
  std::size_t version = 0;
  database.run("PRAGMA user_version", {},
               [&](sql::Row row) { version = row.integer<std::size_t>().value_or(0); });
  if (version > kMigrations.size()) {
    throw sql::Exception(fmt::format("a later gputend wrote it in format {}, and this one reads up to {}",
                                     version, kMigrations.size()),
                         /*is_corrupt=*/false);
  }
  return version;
}

template <class T>
T required(const std::optional<T>& value) {
  if (!value) throw sql::Exception("a row holds a value that gputend does not write", /*is_corrupt=*/true);
  return *value;
}

void read_slots(sql::Database& database, NodeRecord& record) {
  database.run("SELECT gpu_index, boot_id, pci, vendor, uuid, model, serial, numa, memory_bytes FROM slots",
               {}, [&](sql::Row row) {
                 Slot slot;
                 slot.index = required(row.integer<int>());
                 slot.boot_id = row.text();
                 auto& identity = slot.identity;
                 identity.pci = required(PciAddress::parse(row.text()));
                 identity.vendor = required(from_name<Vendor>(row.text()));
                 identity.uuid = row.text();
                 identity.model = row.text();
                 identity.serial = row.text();
                 identity.numa = row.integer<int>();
                 identity.memory_total_bytes = row.integer<std::uint64_t>();
                 record.slots[identity.pci] = slot;
               });
  database.run("SELECT pci, id FROM partitions JOIN slots USING (pci) ORDER BY partitions.rowid", {},
               [&](sql::Row row) {
                 auto& slot = record.slots[required(PciAddress::parse(row.text()))];
                 slot.identity.partitions.push_back({.id = row.text()});
               });
}

void read_faults(sql::Database& database, NodeRecord& record) {
  database.run(
      "SELECT owner, rule, subject, injected, severity, action, detail, since, evidence FROM faults ORDER BY "
      "rowid",
      {}, [&](sql::Row row) {
        const auto owner = row.text();
        const Fault fault{.rule = row.text(),
                          .subject = row.text(),
                          .injected = row.flag(),
                          .severity = required(from_name<Health>(row.text())),
                          .action = required(from_name<Action>(row.text())),
                          .detail = row.text(),
                          .since = WallTime(std::chrono::seconds(required(row.integer()))),
                          .evidence = required(row.real())};
        if (const auto vendor = from_name<Vendor>(owner)) {
          record.driver_faults[*vendor] = fault;
        } else {
          record.health[owner].faults.push_back(fault);
        }
      });
  database.run("SELECT owner, rule, subject, evidence FROM acknowledgements ORDER BY rowid", {},
               [&](sql::Row row) {
                 auto& health = record.health[row.text()];
                 health.acknowledgements.push_back(
                     {.rule = row.text(), .subject = row.text(), .evidence = required(row.real())});
               });
}

void read_drills(sql::Database& database, NodeRecord& record) {
  database.run("SELECT owner, xid, temperature, lost, hang FROM drills", {}, [&](sql::Row row) {
    auto& drill = record.health[row.text()].drill;
    drill = {.xid = row.integer<int>(), .temperature = row.real(), .lost = row.flag(), .hang = row.flag()};
  });
  database.run("SELECT owner, block, errors FROM drill_ecc", {}, [&](sql::Row row) {
    auto& drill = record.health[row.text()].drill;
    const auto block = required(from_name<EccBlock>(row.text()));
    drill.ecc[block] = required(row.integer<std::uint64_t>());
  });
}

void write_slot(sql::Database& database, const Slot& slot) {
  const auto& identity = slot.identity;
  database.run("INSERT INTO slots VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
               {identity.pci.str(), slot.index, slot.boot_id, name_of(identity.vendor), identity.uuid,
                identity.model, identity.serial, identity.numa, identity.memory_total_bytes});
  for (const auto& partition : identity.partitions) {
    database.run("INSERT INTO partitions VALUES (?, ?)", {identity.pci.str(), partition.id});
  }
}

void write_fault(sql::Database& database, std::string_view owner, const Fault& fault) {
  database.run("INSERT INTO faults VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
               {owner, fault.rule, fault.subject, fault.injected, name_of(fault.severity),
                name_of(fault.action), fault.detail, fault.since.time_since_epoch().count(), fault.evidence});
}

void write_health(sql::Database& database, const std::string& owner, const HealthRecord& health) {
  for (const auto& fault : health.faults) write_fault(database, owner, fault);
  for (const auto& cleared : health.acknowledgements) {
    database.run("INSERT INTO acknowledgements VALUES (?, ?, ?, ?)",
                 {owner, cleared.rule, cleared.subject, cleared.evidence});
  }
  const auto& drill = health.drill;
  if (drill.active()) {
    database.run("INSERT INTO drills VALUES (?, ?, ?, ?, ?)",
                 {owner, drill.xid, drill.temperature, drill.lost, drill.hang});
  }
  for (const auto& [block, errors] : drill.ecc) {
    database.run("INSERT INTO drill_ecc VALUES (?, ?, ?)", {owner, name_of(block), errors});
  }
}

}  // namespace

void migrate(sql::Database& database) {
  for (auto version = version_of(database); version < kMigrations.size(); ++version) {
    database.script(
        fmt::format("BEGIN; {} PRAGMA user_version = {}; COMMIT", kMigrations.at(version), version + 1));
  }
}

NodeRecord read(sql::Database& database) {
  NodeRecord record;
  database.script("BEGIN");
  if (version_of(database) >= 1) {
    database.run("SELECT value FROM node WHERE key = 'boot_id'", {},
                 [&](sql::Row row) { record.boot_id = row.text(); });
    read_slots(database, record);
    read_faults(database, record);
    read_drills(database, record);
  }
  database.script("COMMIT");
  return record;
}

void write(sql::Database& database, const NodeRecord& record) {
  for (const char* table :
       {"node", "slots", "partitions", "faults", "acknowledgements", "drills", "drill_ecc"}) {
    database.run(fmt::format("DELETE FROM {}", table));
  }
  database.run("INSERT INTO node VALUES ('boot_id', ?)", {record.boot_id});
  for (const auto& [pci, slot] : record.slots) write_slot(database, slot);
  for (const auto& [owner, health] : record.health) write_health(database, owner, health);
  for (const auto& [vendor, fault] : record.driver_faults) write_fault(database, name_of(vendor), fault);
}

}  // namespace gputend::schema
