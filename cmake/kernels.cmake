# Only a tuned kernel's own file gets its instruction set's flags.
