#include <embeddings/core.h>
#include <minilog.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>

namespace embeddings {

Graph load_graph(const std::string& path) {
  std::ifstream file(path);
  Graph graph;
  for (int64_t from, to; file >> from >> to && std::min(from, to) >= 0;) {
    graph.edges.emplace_back(from, to);
    graph.nodes = std::max({graph.nodes, from + 1, to + 1});
  }
  if (!file.eof() || graph.edges.empty()) throw std::runtime_error(path + " is not a list of edges");
  minilog("read %zu edges", graph.edges.size());
  return graph;
}

int messages_logged() { return minilog_count(); }

}  // namespace embeddings
