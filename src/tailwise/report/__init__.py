"""Pages and terminal summaries. They read a run folder, never a live model. Private."""
