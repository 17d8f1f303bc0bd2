"""The app: for one's own project on loopback, and for many visitors on a Space."""

from c2c_hf.app.server import serve, serve_space

__all__ = ["serve", "serve_space"]
