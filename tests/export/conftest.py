from tests.support.backbones import folders, pictures  # noqa: F401
