"""All of `auto`'s policy: what to try, what to deliver, and what to learn. Pure."""
