"""Geometry for the pictures. The templates turn it into SVG. Pure."""
