"""Which classes to train, their examples, and the actors that train them."""
