"""Simulations for the studies of accuracy and coverage."""
