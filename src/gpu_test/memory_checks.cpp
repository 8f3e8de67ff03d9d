#include <bit>
#include <numeric>
#include <span>

#include "base/file_lock.h"
#include "base/text.h"
#include "gpu_test/checks.h"

// The checks that move data.
namespace gputend::gpu_test {
namespace {

using kernels::kCellBytes;

// Far more than any GPU's cache.
constexpr Wide kBandwidthCells = (Wide{2} << 30U) / kCellBytes;
// Pinned memory counts against a pod's limit.
constexpr Wide kHostCells = (Wide{64} << 20U) / kCellBytes;
constexpr int kTimedCopies = 5;
constexpr auto kPatienceForLinkLock = std::chrono::seconds(10);

std::string size_of(Wide bytes) {
  return bytes >= Wide{1} << 30U ? fmt::format("{:.1f} GiB", static_cast<double>(bytes) / (1U << 30U))
                                 : fmt::format("{:.1f} MiB", static_cast<double>(bytes) / (1U << 20U));
}

Check passed_at(double rate) {
  return {.outcome = Verdict::kPass, .detail = fmt::format("{:.1f} GB/s", rate / 1e9), .rate = rate};
}

// The best of a few, since the first ones wake the clocks and the link.
double best_rate(Gpu& gpu, Wide bytes, const std::function<void()>& copy) {
  double best = 0;
  for (int i = 0; i < kTimedCopies; ++i) best = std::max(best, static_cast<double>(bytes) / gpu.time(copy));
  return best;
}

// The same as the kernel `verify`, for what has come to the host.
std::vector<Tally> verify_on_host(std::span<const Word> words, Pattern pattern) {
  Tally tally{};
  for (Wide cell = 0; cell < words.size() / 4; ++cell) {
    for (Word word = 0; word < 4; ++word) {
      const auto found = words[(4 * cell) + word];
      if (found == pattern.at(cell, word)) continue;
      if (tally.wrong++ == 0)
        tally = {(cell * kCellBytes) + (word * sizeof(Word)), found, pattern.at(cell, word), 0, 0, 1};
      break;
    }
  }
  return {tally};
}

}  // namespace

Check check_that_broke_off(const Gpu& gpu) {
  const bool corrupt = gpu.has_corrupted_data();
  return {.outcome = corrupt ? Verdict::kFail : Verdict::kUnknown,
          .detail = gpu.error()->message,
          .symptom = corrupt ? Symptom::kWrongData : Symptom::kNone};
}

Pattern next_pattern() {
  static Word salt = 0;
  return {.salt = salt += 0x3c6ef372U, .mask = ~0U};
}

std::optional<Check> find_wrong_cells(const Gpu& gpu, Buffer memory, const std::vector<Tally>& tallies) {
  if (gpu.error()) return check_that_broke_off(gpu);
  const auto wrong = std::transform_reduce(tallies.begin(), tallies.end(), Wide{0}, std::plus(),
                                           [](const Tally& tally) { return Wide{tally.wrong}; });
  if (wrong == 0) return std::nullopt;
  if (wrong == memory.cells)
    return Check{.detail = "all the data is wrong, which is more likely our error than the GPU's"};
  const auto& first = *std::ranges::min_element(
      tallies, {}, [](const Tally& tally) { return std::pair(tally.wrong == 0, tally.where); });
  auto detail = fmt::format(
      "{} of {} cells of 16 bytes came back wrong; the first has {:#010x} for {:#010x} ({}) at address "
      "{:#x}, offset {:#x}",
      wrong, memory.cells, first.found, first.expected,
      count_of(static_cast<unsigned>(std::popcount(first.found ^ first.expected)), "wrong bit"),
      memory.address + first.where, first.where);
  return Check{.outcome = Verdict::kFail, .detail = std::move(detail), .symptom = Symptom::kWrongData};
}

Check check_memory(Gpu& gpu, Buffer memory, Instant deadline) {
  constexpr std::array kConstants = {Pattern{.flip = 0}, Pattern{.flip = ~0U}, Pattern{.flip = 0xaaaaaaaaU},
                                     Pattern{.flip = 0x55555555U}};
  std::size_t patterns = 0;
  do {
    // With its inverse, every bit has been both 0 and 1.
    const auto mixed = next_pattern();
    std::vector round = {mixed, Pattern{mixed.salt, mixed.mask, ~0U}};
    if (patterns == 0) round.insert(round.end(), kConstants.begin(), kConstants.end());
    for (const auto& pattern : round) {
      gpu.fill(memory, pattern);
      if (auto wrong = find_wrong_cells(gpu, memory, gpu.verify(memory, pattern))) return *wrong;
    }
    patterns += round.size();
  } while (Clock::now() < deadline);
  return {.outcome = Verdict::kPass,
          .detail = fmt::format("{} patterns over {}", patterns, size_of(memory.bytes()))};
}

Check check_bandwidth(Gpu& gpu, Buffer memory, Instant deadline) {
  const auto from = memory.first(std::min(memory.cells / 2, kBandwidthCells));
  const auto to = memory.after(from.cells).first(from.cells);
  double rate = 0;
  do {
    const auto pattern = next_pattern();
    gpu.fill(from, pattern);
    rate = std::max(rate, best_rate(gpu, 2 * from.bytes(), [&] { gpu.copy(from, to); }));
    if (auto wrong = find_wrong_cells(gpu, to, gpu.verify(to, pattern))) return *wrong;
  } while (Clock::now() < deadline);
  auto check = passed_at(rate);
  check.peak = gpu.memory_peak();
  return check;
}

Check check_host_copies(Gpu& gpu, Buffer memory, Direction direction, const Path& link_lock,
                        Instant deadline) {
  const auto on_gpu = memory.first(std::min(memory.cells, kHostCells));
  auto* const pinned = static_cast<Word*>(gpu.allocate_on_host(on_gpu.bytes()));
  if (pinned == nullptr) return check_that_broke_off(gpu);
  const std::span words(pinned, on_gpu.cells * 4);
  const bool up = direction == Direction::kFromHost;
  const auto copy = [&] {
    if (up) gpu.upload(on_gpu.address, pinned, on_gpu.bytes());
    if (!up) gpu.download(pinned, on_gpu.address, on_gpu.bytes());
  };
  double rate = 0;
  do {
    const auto pattern = next_pattern();
    for (std::size_t i = 0; up && i < words.size(); ++i) words[i] = pattern.at(i / 4, i % 4);
    if (!up) gpu.fill(on_gpu, pattern);
    if (const auto lock = lock_file(link_lock, Clock::now() + kPatienceForLinkLock)) {
      rate = std::max(rate, best_rate(gpu, on_gpu.bytes(), copy));
    } else {
      copy();
    }
    const auto tallies = up ? gpu.verify(on_gpu, pattern) : verify_on_host(words, pattern);
    if (auto wrong = find_wrong_cells(gpu, on_gpu, tallies)) return *wrong;
  } while (Clock::now() < deadline);
  return rate > 0 ? passed_at(rate) : Check{.outcome = Verdict::kPass, .detail = "the data arrived"};
}

Check check_peer_copy(Gpu& sender, Buffer from, Gpu& receiver, Buffer to) {
  const auto pattern = next_pattern();
  sender.select();
  sender.time([&] { sender.fill(from, pattern); });
  if (sender.error()) return {.detail = sender.error()->message};
  receiver.select();
  const auto rate = best_rate(receiver, to.bytes(), [&] { receiver.copy_from_peer(to, from); });
  auto check = find_wrong_cells(receiver, to, receiver.verify(to, pattern)).value_or(passed_at(rate));
  if (check.outcome == Verdict::kUnknown && !receiver.error())
    check.detail = "no data arrived, which points to the machine's ACS or IOMMU settings";
  return check;
}

}  // namespace gputend::gpu_test
