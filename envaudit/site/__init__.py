"""The HTML site: static pages that work offline and from file://."""
