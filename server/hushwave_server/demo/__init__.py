"""Simulated meters that embed the client, and the demonstration that runs them."""
