// Training puts every node's neighbours ahead of the other nodes.
#include <embeddings/core.h>

#include <iostream>

int main() {
  const embeddings::Graph graph = embeddings::load_graph(DATA_FOLDER "/cliques.txt");
  embeddings::Model model(graph, {});
  const double before = evaluate(model, graph).mean_rank;
  train(model, graph, {});
  const double after = evaluate(model, graph).mean_rank;
  std::cout << "the mean rank went from " << before << " to " << after << '\n';
  return !(before > 1 && after == 1);
}
