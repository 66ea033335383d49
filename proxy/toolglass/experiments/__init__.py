"""All that sends requests of its own. They go only to upstreams that the user named."""
