"""Images: their file formats, and streams of them."""
