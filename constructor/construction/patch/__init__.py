"""Patches: constructed nodes beside a frozen network, which make given cases pass."""
