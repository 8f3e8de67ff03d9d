#include <cmath>
#include <deque>

#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/status_view.h"
#include "control/routes.h"

// `status --watch`. It changes no mode of the terminal, so any signal may end it.
namespace gputend::cli {
namespace {

constexpr std::size_t kChartLength = 20;
constexpr std::size_t kMostEvents = 5;

class Watch {
 public:
  explicit Watch(const NodeOptions& node) : asker_(node) {}

  Result<int> run(bool json) {
    auto status = asker_.document(kStatusPath);
    GPUTEND_TRY(status);
    for (auto next = Clock::now();; status = asker_.document(kStatusPath)) {
      const auto screen = Screen::detect();
      if (json) {
        GPUTEND_TRY(print(dump(status ? *status : Json{{"error", status.error().message}}) + "\n"));
      } else if (status) {
        GPUTEND_TRY(
            show(status, [&](const Json& document) { return draw(frame(document, screen), screen); }));
      } else {
        GPUTEND_TRY(
            draw(fmt::format("UNREACHABLE: {}; still trying\n", printable(status.error().message)), screen));
      }
      next = std::max(next + std::chrono::seconds(1), Clock::now());
      asker_.wait_until(next);
    }
  }

 private:
  Charts charts(const Json& gpus) {
    constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    Charts drawn;
    for (const auto& gpu : gpus) {
      const int index = gpu.at("index");
      const auto& busy = gpu.at("readings").at("utilization_ratio");
      auto& bars = history_.try_emplace(index, kChartLength, " ").first->second;
      bars.pop_front();
      bars.emplace_back(busy.is_number() ? kBars.at(static_cast<std::size_t>(
                                               std::lround(7 * std::clamp(busy.get<double>(), 0.0, 1.0))))
                                         : " ");
      for (const auto bar : bars) drawn[index] += bar;
    }
    return drawn;
  }

  std::string frame(const Json& status, const Screen& screen) {
    auto text = status_text(status, screen, charts(status.at("gpus")));
    if (const auto processes = process_text(status, screen); !processes.empty()) text += "\n" + processes;
    auto events = asker_.document(kEventsPath).value_or(Json::object()).value("events", Json::array_t());
    std::ranges::stable_sort(events,
                             [](const Json& a, const Json& b) { return a.at("last") > b.at("last"); });
    events.resize(std::min(events.size(), kMostEvents));
    return events.empty() ? text : text + "\n" + event_text(events, screen);
  }

  // On a terminal, over the last frame and no longer than the window; into a pipe, after it.
  static Result<int> draw(std::string_view text, const Screen& screen) {
    if (!screen.is_terminal) return print(fmt::format("{}\n{}\n", format_time(wall_now()), text));
    std::string out = "\x1b[H";
    for (std::size_t rows = 0; !text.empty();) {
      const auto line = take_line(text);
      rows += 1 + (line.size() > screen.width && !contains(line, "\x1b") ? line.size() / screen.width : 0);
      if (rows >= screen.height) break;
      out += fmt::format("\x1b[K{}\n", line);
    }
    return print(out + "\x1b[J");
  }

  Asker asker_;
  std::map<int, std::deque<std::string_view>> history_;
};

}  // namespace

Result<int> watch(const NodeOptions& node, bool json) { return Watch(node).run(json); }

}  // namespace gputend::cli
