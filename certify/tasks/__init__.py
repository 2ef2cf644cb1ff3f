"""One module per question that users ask. Every number in a result comes from the checker."""
