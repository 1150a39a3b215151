"""Evaluation, exports, pictures and pages."""
