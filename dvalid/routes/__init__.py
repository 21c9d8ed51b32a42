"""How models are fitted and scored, as jobs for an engine."""
