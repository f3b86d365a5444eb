"""Files as text with places, and the search over them."""
