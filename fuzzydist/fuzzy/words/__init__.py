"""Classes from words: which images a text-image network is asked about, and which labels its answers give."""
