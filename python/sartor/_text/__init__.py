"""Text for language models: tokenizers, chat templates and streaming."""
