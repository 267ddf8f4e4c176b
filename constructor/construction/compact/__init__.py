"""The compact method: parts and faces chosen together, for few nodes."""
