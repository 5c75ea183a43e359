"""Makes the miniature HeartMuLa of models/mini. See docs/miniature.md."""
