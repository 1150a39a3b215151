"""Tag large image collections on Ray."""
