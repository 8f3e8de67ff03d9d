#include "metrics/text_format.h"

#include <fmt/compile.h>

#include <cmath>
#include <utility>

#include "base/text.h"

namespace gputend::metrics {
namespace {

void append_escaped(std::string& out, std::string_view text, std::string_view specials) {
  for (const char letter : printable(text)) {
    if (specials.find(letter) != std::string_view::npos) out += '\\';
    out += letter;
  }
}

}  // namespace

Labels& Labels::add(std::string_view name, std::string_view value) {
  text_.append(",").append(name).append("=\"");
  append_escaped(text_, value, "\\\"");
  text_ += '"';
  return *this;
}

void Writer::family(std::string name, std::string_view type, std::string_view help) {
  name_ = std::move(name);
  type_ = type;
  help_ = help;
}

void Writer::series(double value, const Labels& shared, const Labels& own) {
  if (!std::isfinite(value)) return;
  if (const auto type = std::exchange(type_, {}); !type.empty()) {
    out_.append("# HELP ").append(name_).append(" ");
    append_escaped(out_, help_, "\\");
    out_.append("\n# TYPE ").append(name_).append(" ").append(type).append("\n");
  }
  out_ += name_;
  if (const auto first_comma = out_.size(); !shared.text().empty() || !own.text().empty()) {
    out_.append(shared.text()).append(own.text()).append("}");
    out_[first_comma] = '{';
  }
  fmt::format_to(std::back_inserter(out_), FMT_COMPILE(" {}\n"), value);
}

}  // namespace gputend::metrics
