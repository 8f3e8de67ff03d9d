#pragma once

#include <boost/asio/ssl/context.hpp>

#include <span>

#include "base/result.h"
#include "http/web_config.h"

namespace gputend::http {

Result<boost::asio::ssl::context> make_server_context(const TlsSettings& settings);

// Whether the peer's certificate has one of these DNS names, IP addresses, e-mail addresses or URIs, exactly.
bool peer_has_name(const SSL& session, std::span<const std::string> names);

}  // namespace gputend::http
