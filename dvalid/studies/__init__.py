"""The calls that users make. They check arguments and coordinate the layers below."""
