#include "kubernetes/agent_pods.h"

#include "kubernetes/api_client.h"
#include "kubernetes/spelling.h"

namespace gputend::kubernetes {

Result<std::vector<AgentPod>> find_agent_pods(const Credentials& credentials,
                                              const std::string& pod_namespace) {
  if (!has_only_name_letters(pod_namespace))
    return fail("\"{}\" cannot be the name of a namespace", pod_namespace);
  const auto collection = fmt::format(
      "/api/v1{}/pods?labelSelector=app.kubernetes.io/name%3Dgputend,app.kubernetes.io/"
      "component%3Dagent&limit=100",
      pod_namespace.empty() ? "" : "/namespaces/" + pod_namespace);
  return guarded<std::vector<AgentPod>>([&]() -> Result<std::vector<AgentPod>> {
    ApiClient api(credentials);
    std::vector<AgentPod> pods;
    std::string next_page;
    do {
      const auto page = api.get(fmt::format("{}&continue={}", collection, next_page));
      GPUTEND_TRY(page);
      for (const auto& pod : page->at("items")) {
        const auto place = pod.at("metadata").at("namespace").get<std::string>();
        const auto name = pod.at("metadata").at("name").get<std::string>();
        pods.push_back({.name = fmt::format("{}/{}", place, name),
                        .node = pod.at("spec").value("nodeName", ""),
                        .ip = pod.value("status", Json::object()).value("podIP", ""),
                        .proxy_path = fmt::format("/api/v1/namespaces/{}/pods/{}:9400/proxy", place, name)});
      }
      next_page = page->at("metadata").value("continue", "");
    } while (!next_page.empty());
    return pods;
  });
}

}  // namespace gputend::kubernetes
