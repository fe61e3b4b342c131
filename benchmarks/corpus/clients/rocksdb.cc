// Writes enough that a flush or a compaction is under way when the database is closed.
#include <chrono>
#include <cstdlib>
#include <memory>
#include <string>
#include <thread>

#include "rocksdb/db.h"

int main() {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.write_buffer_size = 256 << 10;
  std::unique_ptr<rocksdb::DB> db;
  if (!rocksdb::DB::Open(options, "client.db", &db).ok()) std::abort();

  std::string value;
  for (int i = 0; i < 5000; i++) db->Put({}, std::to_string(i), std::string(500, 'x'));
  db->Get({}, "1", &value);
  db.reset();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
}
