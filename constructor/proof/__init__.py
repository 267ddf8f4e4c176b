"""A saved network and what it must do, to a certificate. Imports no construction code."""
