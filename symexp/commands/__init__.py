"""The work of each subcommand but `run`."""
