from checks.built import dist, site, wheel  # noqa: F401
