"""The device client and the analyst's client."""
