#pragma once

#include <functional>
#include <map>
#include <string>

#include "agent/agent_api.h"
#include "http/server.h"

namespace gputend::web {

using Route = std::function<http::Response()>;

// The live page's files and its history, by path. The history is recorded for as long as its route lives.
std::map<std::string, Route> page_routes(const AgentApi& agent, const std::string& node);

}  // namespace gputend::web
