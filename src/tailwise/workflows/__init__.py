"""One file per command. Each imports torch only once its input has been checked."""
