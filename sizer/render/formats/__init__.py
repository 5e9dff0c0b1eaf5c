"""Draw a document as text or Markdown, and a result as JSON or CSV."""
