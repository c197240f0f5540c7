"""The Hushwave server. Importing this package pulls in none of its parts."""
