"""Tables, Markdown, JUnit and plots. Nothing here knows a feature."""
