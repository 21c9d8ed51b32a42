"""How a sweep saves its outcomes in a checkpoint, and takes them up again."""
