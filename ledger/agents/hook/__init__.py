"""`memseal-hook`: gives an agent the right few memories at the right moment, through its client's hooks."""
