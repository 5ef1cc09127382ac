"""Evidence about each click from the clicks before it, in compiled code and bounded memory."""
