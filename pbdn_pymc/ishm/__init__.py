"""One infinite support hyperplane machine: its declaration, Gibbs steps and point estimates."""
