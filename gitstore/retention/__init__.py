"""Keeping history small: folding runs into archives, and erasing them from every clone."""
