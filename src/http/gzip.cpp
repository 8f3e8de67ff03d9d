#include "http/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <memory>

#include "base/text.h"

namespace gputend::http {
namespace {

constexpr std::size_t kShortestWorthwhile = 1024;

// Each scrape is of a new snapshot, so it waits for this. Metrics repeat the lines just before them, so a
// small window packs as well as the usual one, whose fresh pages take as long to touch as the text takes to
// pack.
std::optional<std::string> gzip(std::string_view text) {
  constexpr int kGzipFraming = 16;
  constexpr int kWindowBits = 13;
  constexpr int kMemoryLevel = 6;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kWindowBits + kGzipFraming, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    return std::nullopt;
  }
  const auto size = deflateBound(&stream, text.size());
  const auto room = std::make_unique_for_overwrite<char[]>(size);  // NOLINT(*-avoid-c-arrays)
  stream.next_in = reinterpret_cast<const Bytef*>(text.data());
  stream.avail_in = static_cast<uInt>(text.size());
  stream.next_out = reinterpret_cast<Bytef*>(room.get());
  stream.avail_out = static_cast<uInt>(size);
  const bool whole = deflate(&stream, Z_FINISH) == Z_STREAM_END;
  deflateEnd(&stream);
  return whole ? std::optional(std::string(room.get(), stream.total_out)) : std::nullopt;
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
