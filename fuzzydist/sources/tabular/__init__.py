"""What the columns of manifests, label files and tables of vectors mean, and tables that come in parts."""
