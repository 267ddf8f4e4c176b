"""Networks that equal a decision table, and nodes that make any network obey one."""
