"""The default method: several searches take turns, and measured progress decides whose turn it is."""
