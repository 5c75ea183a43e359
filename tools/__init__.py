"""Development tools. Motet runs without them."""
