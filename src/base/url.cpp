#include "base/url.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace gputend {

std::optional<HostPort> HostPort::parse(std::string_view text, std::string_view usual_port) {
  const auto colon = text.ends_with(']') ? std::string_view::npos : text.rfind(':');
  auto host = text.substr(0, colon);
  const auto port =
      parse_integer<std::uint16_t>(colon != std::string_view::npos ? text.substr(colon + 1) : usual_port);
  const bool bracketed = host.starts_with('[') && host.ends_with(']') && contains(host, ":");
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto is_allowed = [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           contains(bracketed ? "._-:%" : "._-", {&letter, 1});
  };
  if (host.empty() || !std::ranges::all_of(host, is_allowed) || port.value_or(0) == 0) return std::nullopt;
  return HostPort{std::string(host), std::to_string(*port)};
}

std::string HostPort::str() const { return (contains(host, ":") ? "[" + host + "]" : host) + ":" + port; }

std::optional<Url> Url::parse(std::string_view text) {
  const auto scheme = lower(take(text, "://"));
  text = take(text, "#");
  const auto end = std::min(text.find_first_of("/?"), text.size());
  const auto server = HostPort::parse(text.substr(0, end), scheme == "https" ? "443" : "80");
  const auto is_visible = [](char letter) { return letter > ' ' && letter <= '~'; };
  if ((scheme != "http" && scheme != "https") || !server || !std::ranges::all_of(text, is_visible))
    return std::nullopt;
  const std::string target(text.substr(end));
  return Url{
      .tls = scheme == "https", .server = *server, .target = target.starts_with('/') ? target : "/" + target};
}

}  // namespace gputend
