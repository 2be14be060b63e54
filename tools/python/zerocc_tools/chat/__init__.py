"""From a conversation to rows of tokens. docs/guide/data.md states the rule that all of it serves."""
