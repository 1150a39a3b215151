"""Examples that a library has already: clips in a class's folder, and its photos' keywords."""
