#include "http/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/text.h"

namespace gputend::http {
namespace {

constexpr std::size_t kShortestWorthwhile = 1024;

// At the fastest level: each scrape is of a new snapshot, so it waits for this.
std::optional<std::string> gzip(std::string_view text) {
  constexpr int kGzipFraming = 16;
  constexpr int kMemoryLevel = 8;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + kGzipFraming, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    return std::nullopt;
  }
  std::string room(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(room.data());
  stream.avail_out = static_cast<uInt>(room.size());
  const bool whole = deflate(&stream, Z_FINISH) == Z_STREAM_END;
  deflateEnd(&stream);
  return whole ? std::optional(room.substr(0, stream.total_out)) : std::nullopt;
}

}  // namespace

bool accepts_gzip(std::string_view accept_encoding) {
  const auto header = lower(accept_encoding);
  bool by_wildcard = false;
  for (const auto item : split(header, ',')) {
    const auto parts = split(item, ';');
    if (parts.empty()) continue;
    const bool wanted = parse_real(after(parts.back(), "q=").value_or("1")) > 0.0;
    if (parts.front() == "gzip" || parts.front() == "x-gzip") return wanted;
    if (parts.front() == "*") by_wildcard = wanted;
  }
  return by_wildcard;
}

std::optional<std::string> GzipCache::compress(const std::string& path, const std::string& body) {
  if (body.size() < kShortestWorthwhile) return std::nullopt;
  auto& entry = entries_[path];
  if (entry.plain != body) {
    entry.plain = body;
    entry.compressed = gzip(body);
  }
  return entry.compressed;
}

}  // namespace gputend::http
