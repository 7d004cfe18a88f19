"""How gradients change the weights: the optimisation step, the optimiser, loss scaling and the EMA."""
