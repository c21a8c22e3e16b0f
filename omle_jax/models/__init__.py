"""Model classes, their revealing condition, and sampling from them."""
