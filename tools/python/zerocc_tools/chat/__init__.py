"""From a conversation to rows of tokens. docs/data.md states the rule that all of it serves."""
