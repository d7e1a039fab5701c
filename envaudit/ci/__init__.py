"""Ready workflows for GitHub: `init` writes them, and `comment` reports on a pull request."""
