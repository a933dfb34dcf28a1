// With TRAINS this is embeddings-train, and without it embeddings-eval.
#include <embeddings/core.h>

#include <iostream>

int main(int count, char** arguments) try {
  if (count != 3) throw std::runtime_error("give a file of edges and the model's file");
  const embeddings::Graph graph = embeddings::load_graph(arguments[1]);
#ifdef TRAINS
  embeddings::Model model(graph, {});
  std::cout << "loss " << embeddings::train(model, graph, {}) << '\n';
  embeddings::save(model, arguments[2]);
#else
  std::cout << "mean rank " << evaluate(embeddings::restore(arguments[2]), graph).mean_rank << '\n';
#endif
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
