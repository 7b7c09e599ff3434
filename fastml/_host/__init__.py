"""Manners towards the host: whole files, quiet progress bars and missing extras."""
