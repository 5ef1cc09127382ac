"""Reviews that an archive remembers, and acting on them: publishers' pages, the block list, the topic."""
