"""Claude Desktop's scheduled tasks: locate, queue, apply. All of it runs on Windows too."""
