"""How gradients change the weights: the optimiser, its schedule, loss scaling and the EMA."""
