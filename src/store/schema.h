#pragma once

#include "model/record.h"
#include "store/sqlite.h"

// The tables, and how a StoredState lies in them. The format's version is SQLite's user_version.
namespace gputend::schema {

// Brings a database of any earlier version, or an empty one, to the current version. Refuses a later one.
void migrate(sql::Database& database);

// Reads any version up to the current one, without writing.
StoredState read(sql::Database& database);

// Call within a transaction.
void write(sql::Database& database, const StoredState& state);

}  // namespace gputend::schema
