"""A model or its pictures as files for use elsewhere. Takes plain data, and knows nothing of projects."""
